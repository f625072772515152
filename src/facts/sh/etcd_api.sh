etcd_api() {
    answer=$(printf %s "$2" | NO_PROXY='*' timeout "${seconds:-10}" kubectl --kubeconfig /dev/null --cache-dir /dev/null --server "$etcd" \
        --certificate-authority /etc/kubernetes/pki/etcd/ca.crt \
        --client-certificate /etc/kubernetes/pki/etcd/healthcheck-client.crt \
        --client-key /etc/kubernetes/pki/etcd/healthcheck-client.key create --raw "/v3/$1" -f -) || return
    printf %s "$answer" | tr -d ' '
}
