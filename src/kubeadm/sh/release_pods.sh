# With the namespace that `kube` sets, kubectl would refuse the pods of every other.
release_pods() {
    kube delete pods --namespace= --all-namespaces --force --wait=false --field-selector "spec.nodeName=$node"
}
