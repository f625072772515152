kube patch secret "bootstrap-token-$id" --type merge \
    -p "{\"stringData\": {\"expiration\": \"$(date -u -d "$until" +%Y-%m-%dT%H:%M:%SZ)\"}}"
