# Succeeds if $pod has left $node, or if the API would evict it. It needs `kube`.
here=$(kube get pods --namespace "$namespace" --field-selector "metadata.name=$pod,spec.nodeName=$node" -o name)
[ -z "$here" ] || printf %s "$eviction" | kube create --raw "/api/v1/namespaces/$namespace/pods/$pod/eviction?dryRun=All" -f -
