# A token's first part names its key.
token=$(kube create token default --duration 10m)
printf '%s==' "${token%%.*}" | tr _- /+ | base64 -d 2>/dev/null | grep -qF -e "$id" || fail "the API server signs with another key"
