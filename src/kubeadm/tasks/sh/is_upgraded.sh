now=$(kube get node "$node" -o jsonpath='{.status.nodeInfo.kubeletVersion} {.status.conditions[?(@.type=="Ready")].status}')
case $now in "v$version"*" $ready"*) ;; *) fail "the node's version and readiness are $now" ;; esac
