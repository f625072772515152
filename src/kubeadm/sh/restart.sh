# Restarting static pods whose manifests stay as they are. It needs processes.sh and `missing_files`.

# check_files POD...
check_files() {
    for pod; do
        missing=$(missing_files | grep "^$pod ") || continue
        echo "nothing is restarted while files are missing: $missing" >&2
        exit 1
    done
}

# end_pods POD...: the kubelet starts them again.
end_pods() {
    check_files "$@"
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

# The kubelet restarts first, while the API still serves, so that it starts the new server at once.
end_api_server() {
    pid=$(process kube-apiserver)
    end_back_off
    [ -n "$pid" ] || return 0
    for _ in $(seq 100); do ! listens 10248 || break; sleep 0.1; done
    # A kubelet answers before it has looked at its pods.
    sleep 3
    kill "$pid" 2>/dev/null || return 0
    # With shutdown-delay-duration it serves on for a while. After that it only waits for watches, which never end.
    for _ in $(seq 150); do api_server_listens "$pid" 2>/dev/null || break; sleep 0.1; done
    sleep 0.5
    end_process "$pid" 0
}
