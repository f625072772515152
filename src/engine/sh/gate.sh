# Prints how this host's API server is: ready, unready or down. It needs `kube`, `etcd_api` and `process`.

# A member that does not answer in time is only slow.
has_no_etcd() {
    "$is_stacked" || return
    [ -n "$(process etcd)" ] || return 0
    status=$(etcd_api maintenance/status {} 2>/dev/null) || return
    ! echo "$status" | grep -q '"leader":"[1-9]'
}

# An election is over before the last look.
for pause in 0 2 2; do
    sleep $pause
    [ -n "$(process kube-apiserver)" ] || break
    ! kube get --raw /readyz >/dev/null 2>&1 || { echo ready && exit; }
    has_no_etcd || { echo unready && exit; }
done
echo down
