pull() { printf %s "$config" | kubeadm config images pull --config /dev/stdin --cri-socket unix:///run/containerd/containerd.sock; }
patiently pull
