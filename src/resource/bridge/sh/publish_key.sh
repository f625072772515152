if ! wg pubkey <"$key" >/dev/null 2>&1; then
    umask 077
    wg genkey >"$key.new"
    sync "$key.new"
    mv "$key.new" "$key"
fi
public=$(wg pubkey <"$key")
kube annotate --overwrite node "$node" "$annotation=$public"
