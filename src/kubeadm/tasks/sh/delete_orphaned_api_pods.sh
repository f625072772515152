# kubeadm leaves CoreDNS and kube-proxy as they are while any API server's pod has the old image.
# That of a node that was just removed stays listed for a minute or more.
nodes=$(kube get nodes -o name)
pods=$(kube get pods -l component=kube-apiserver,tier=control-plane -o jsonpath='{range .items[*]}{.metadata.name} {.spec.nodeName}{"\n"}{end}')
echo "$pods" | while read -r pod node; do
    [ -z "$node" ] || echo "$nodes" | grep -qxF "node/$node" || kube delete pod --force --ignore-not-found -- "$pod"
done
