marked=$(kube get nodes -l "$label" --field-selector "metadata.name=$node" -o name)
[ -n "$marked" ] || kubeadm init phase mark-control-plane --config "$config"
