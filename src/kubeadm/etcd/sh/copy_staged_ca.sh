mkdir -p /etc/kubernetes/pki/etcd
[ ! -e "$staged/pki/etcd/ca.key" ] || cp -p "$staged/pki/etcd/ca.crt" "$staged/pki/etcd/ca.key" /etc/kubernetes/pki/etcd
