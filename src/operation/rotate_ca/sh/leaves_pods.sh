bundles=$(kube get configmaps --all-namespaces --field-selector metadata.name=kube-root-ca.crt -o 'jsonpath={.items[*].data.ca\.crt}')
! printf %s "$bundles" | tr -d '\n' | grep -qF -e "$ca" || fail "the controller manager still publishes the dropped CA to pods"
