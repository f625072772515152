# shellcheck shell=sh disable=SC2154
# Adds $search, $nameserver and $options to the resolver of a node that boots without kprov.

if grep -sq '^nameserver 127.0.0.53' /etc/resolv.conf; then
    [ -z "$options" ] || fail "systemd-resolved takes no resolver options"
    mkdir -p "${drop_in_path%/*}"
    printf %s "$drop_in" >"$drop_in_path"
    exec systemctl restart systemd-resolved
fi
# shellcheck disable=SC2046,SC2086
domains=$(printf '%s\n' $(sed -n 's/^\(search\|domain\)[[:space:]]//p' /etc/resolv.conf | tail -n 1) $search | awk '!seen[$0]++' | xargs)
merged=$(
    grep -Ev '^(search|domain)[[:space:]]' /etc/resolv.conf || true
    [ -z "$domains" ] || echo "search $domains"
    for server in $nameserver; do grep -qx "nameserver $server" /etc/resolv.conf || echo "nameserver $server"; done
    [ -z "$options" ] || echo "options $options"
)
put_file /etc/resolv.conf 644 "$(printf '%s\n' "$merged" | base64)"
! grep -qi '^#.*\(generated\|do not edit\)' /etc/resolv.conf ||
    echo "kprov: another program writes /etc/resolv.conf, and may undo this" >&2
