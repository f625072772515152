if command -v crictl >/dev/null; then
    patiently crictl --runtime-endpoint "$socket" pull "$image"
else
    patiently ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$image"
fi
