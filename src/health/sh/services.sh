# Asks the Service at $address from the host, as a pod would. It needs `kube`.

ask_api() { kube --server "$server" get --request-timeout 4s --raw /version >/dev/null; }

# The resolver gets an /etc of its own, which no other process sees. The answer must be the address $api.
ask_dns() {
    unshare --mount sh -es "$address" "$name" <<'END' | grep -q "^$api " || fail "it gives no address for $name"
mount -n -t tmpfs tmpfs /etc
printf 'nameserver %s\noptions timeout:2 attempts:1\n' "$1" >/etc/resolv.conf
getent -s dns hosts "$2"
END
}

# patiently FUNCTION: one server of several may just be restarting.
patiently() {
    ip route get "$address" >/dev/null 2>&1 || { echo "no route" && return; }
    ("$1") || ("$1") || "$1"
}
