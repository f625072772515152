# Prints each URL of "$@" at which a Kubernetes API answers. A load balancer with no server behind it is none.

# A blank host may have neither program yet, and is asked again before its init.
ask() {
    if command -v curl >/dev/null; then
        curl --silent --insecure --noproxy '*' --max-time 4 "$1/version"
    elif command -v kubectl >/dev/null; then
        NO_PROXY='*' timeout 6 kubectl --kubeconfig /dev/null --cache-dir /dev/null --insecure-skip-tls-verify \
            --token none --server "$1" get --raw /version 2>&1
    fi
}

for url; do
    ! ask "$url" | grep -qE 'gitVersion|"kind": ?"Status"|must be logged in' || echo "$url"
done
