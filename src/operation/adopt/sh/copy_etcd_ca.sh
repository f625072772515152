# kubespray keeps the key beside the certificate, on every member.
to=/etc/kubernetes/pki/etcd; mkdir -p $to
[ ! -e $to/ca.key ] || exit 0
[ -e "${ca%.*}-key.pem" ] || fail "the key of etcd's CA is not at ${ca%.*}-key.pem"
cp "$ca" $to/ca.crt; install -m 600 "${ca%.*}-key.pem" $to/ca.key
