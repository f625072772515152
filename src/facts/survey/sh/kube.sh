kube() {
    NO_PROXY='*' timeout --foreground "${seconds:-0}" kubectl --kubeconfig /etc/kubernetes/admin.conf \
        --server "$server" --cache-dir /dev/null -n kube-system "$@"
}
