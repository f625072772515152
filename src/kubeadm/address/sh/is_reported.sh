# With an external cloud provider, the kubelet notes its address in an annotation.
known=$(kube get node "$node" --request-timeout 10s \
    -o 'jsonpath={.status.addresses[*].address},{.metadata.annotations.alpha\.kubernetes\.io/provided-node-ip}')
printf %s "$known" | tr ', ' '\n' | grep -qxF "$address" || fail "the Node has $known"
