printf '%s\n' "token-id=$id" "token-secret=$secret" "description=kprov joins $whom" \
    "expiration=$(date -u -d "$until" +%Y-%m-%dT%H:%M:%SZ)" usage-bootstrap-authentication=true \
    usage-bootstrap-signing=true auth-extra-groups=system:bootstrappers:kubeadm:default-node-token |
    kube create secret generic "bootstrap-token-$id" --type bootstrap.kubernetes.io/token --from-env-file /dev/stdin
