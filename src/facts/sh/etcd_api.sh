etcd_api() {
    answer=$(printf %s "$2" | NO_PROXY='*' timeout "${seconds:-10}" kubectl --kubeconfig /dev/null --cache-dir /dev/null --server "$etcd" \
        --certificate-authority /etc/kubernetes/pki/etcd/ca.crt \
        --client-certificate /etc/kubernetes/pki/etcd/healthcheck-client.crt \
        --client-key /etc/kubernetes/pki/etcd/healthcheck-client.key create --raw "/v3/$1" -f -) || return
    printf %s "$answer" | tr -d ' '
}

# etcd_field PATH JSON FIELD: for a script that must decide by itself. kubectl parses only what has a kind.
etcd_field() {
    answer=$(etcd_api "$1" "$2") || return
    printf '{"apiVersion": "kprov/v1", "kind": "Answer", "said": %s}' "$answer" |
        kubectl --kubeconfig /dev/null patch --local -f - --type merge -p {} -o "jsonpath={.said.$3}"
}
