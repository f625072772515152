# Runs beside the drain of $node, which leaves the cluster. It needs `kube` and `release_pods`.

# A node that has just died is Ready for most of a minute, and its kubelet will never confirm an eviction.
release_pods_if_silent() {
    while sleep 3; do
        ready=$(kube get node "$node" --request-timeout 10s -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}') || continue
        [ "$ready" != Unknown ] || release_pods || true
    done
}

release_pods_if_silent </dev/null >/dev/null 2>&1 &
watcher=$!
trap 'kill $watcher' EXIT
