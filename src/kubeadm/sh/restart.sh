# Restarting static pods whose manifests stay as they are. It needs `process` and `missing_files`.

# end_api_server PID: once it no longer listens, it only waits for watches, which never end. Requests get a second.
end_api_server() {
    port=$(tr '\0' '\n' <"/proc/$1/cmdline" | sed -n 's/^--secure-port=//p' | tail -n 1)
    listener=$(printf ':%04X [0-9A-F:]* 0A ' "${port:-6443}")
    kill "$1" 2>/dev/null || return 0
    # With shutdown-delay-duration it goes on serving for a while.
    for _ in $(seq 150); do
        grep -qs "$listener" /proc/net/tcp /proc/net/tcp6 || break
        sleep 0.1
    done
    sleep 1
    end_process "$1" 0
}

# end_pods POD...: the kubelet starts them again.
end_pods() {
    for pod; do
        missing=$(missing_files | grep "^$pod ") || continue
        echo "nothing is restarted while files are missing: $missing" >&2
        exit 1
    done
    for pod; do
        pid=$(process "$pod")
        [ -n "$pid" ] || continue
        if [ "$pod" = kube-apiserver ]; then end_api_server "$pid"; else end_process "$pid" 15; fi
    done
}

# A kubelet waits for up to five minutes before it starts a container that has ended often, and a new one does not.
# But while etcd is down, a new kubelet hangs on the API server for two minutes, and starts nothing.
end_back_off() {
    [ ! -e /etc/kubernetes/manifests/etcd.yaml ] || [ -n "$(process etcd)" ] || return 0
    systemctl reset-failed kubelet 2>/dev/null || true
    systemctl restart kubelet
}
