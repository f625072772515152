# Prints how this host's API server is: ready, unready or down. It needs `kube`, `etcd_field` and `process`.

# A member that does not answer in time is only slow.
has_no_etcd() {
    "$is_stacked" || return
    [ -n "$(process etcd)" ] || return 0
    leader=$(etcd_field maintenance/status {} leader 2>/dev/null) || return
    [ "${leader:-0}" = 0 ]
}

# An election is over before the last look.
for pause in 0 2 2; do
    sleep $pause
    [ -n "$(process kube-apiserver)" ] || break
    ! kube get --raw /readyz >/dev/null 2>&1 || { echo ready && exit; }
    has_no_etcd || { echo unready && exit; }
done
echo down
