# kube-proxy and a pod network's agents read the node's address only when they start.
each='{.metadata.namespace} {.metadata.name} {.metadata.ownerReferences[0].kind}{"\n"}'
pods=$(kube get pods --all-namespaces --field-selector "spec.nodeName=$node" \
    -o "jsonpath={range .items[?(@.spec.hostNetwork==true)]}$each{end}")
printf '%s\n' "$pods" | while read -r namespace name owner; do
    [ "$owner" != DaemonSet ] || kube delete pod --namespace "$namespace" --wait=false -- "$name"
done
