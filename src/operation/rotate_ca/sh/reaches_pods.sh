kube get configmap kube-root-ca.crt -o 'jsonpath={.data.ca\.crt}' | tr -d '\n' | grep -qF -e "$ca" ||
    fail "the controller manager has not published the CA to pods"
