# shellcheck shell=sh
# Restarting static pods whose manifests stay as they are. It needs `process` and `missing_files`.

# end_pods POD...: the kubelet starts them again.
end_pods() {
    for pod; do
        missing=$(missing_files | grep "^$pod ") || continue
        echo "nothing is restarted while files are missing: $missing" >&2
        exit 1
    done
    for pod; do
        pid=$(process "$pod")
        [ -z "$pid" ] || end_process "$pid" 15
    done
}

# A kubelet waits for up to five minutes before it starts a container that has ended often, and a new one does not.
# But while etcd is down, a new kubelet hangs on the API server for two minutes, and starts nothing.
end_back_off() {
    [ ! -e /etc/kubernetes/manifests/etcd.yaml ] || [ -n "$(process etcd)" ] || return 0
    systemctl reset-failed kubelet 2>/dev/null || true
    systemctl restart kubelet
}
