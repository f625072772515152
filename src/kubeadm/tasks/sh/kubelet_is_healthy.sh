# A kubelet answers before it has checked all of its settings, so it must also stay up.
[ "$(systemctl show -p NRestarts --value kubelet)" -lt 3 ] || {
    echo "the kubelet keeps exiting" >&2
    exit 99
}
answers() { [ -z "$url" ] || kubectl --kubeconfig /dev/null --cache-dir /dev/null --server "$url" get --raw /healthz; }
pid=$(systemctl show -p MainPID --value kubelet)
answers
sleep 3
answers
[ "$pid" != 0 ] && [ "$pid" = "$(systemctl show -p MainPID --value kubelet)" ]
