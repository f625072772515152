# For a while after a boot, the Node still shows what the kubelet reported before it.
now=$(kube --request-timeout 10s get node "$node" \
    -o jsonpath='{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}')
case $now in "$(cat /proc/sys/kernel/random/boot_id) $ready"*) ;; *) fail "the node has not reported itself Ready since its boot" ;; esac
