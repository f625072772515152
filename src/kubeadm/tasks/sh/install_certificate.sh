printf %s "$chain" >>"$stage/apiserver.crt"
mv "$stage/apiserver.key" "$stage/apiserver.crt" /etc/kubernetes/pki
