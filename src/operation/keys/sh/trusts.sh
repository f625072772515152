trusted=$(kube get --raw /openid/v1/jwks)
case $trusted in *"$id"*) ;; *) fail "the API server does not trust the new key" ;; esac
for old; do case $trusted in *"$old"*) fail "the API server still trusts an old key" ;; esac; done
