# A single object is read from etcd, never from the API server's cache. Older backups record no UID.
uid=$(kube get namespace kube-system -o jsonpath='{.metadata.uid}')
differs() { echo "the API serves the cluster $uid, which is not the backup's" && exit 99; }
[ -n "$uid" ]
[ "$uid" = "${recorded:-$uid}" ] || differs
[ ! -e "$staged/etcd.db" ] || grep -qazF "$uid" "$staged/etcd.db" || differs
cmp -s /etc/kubernetes/pki/ca.crt "$staged/pki/ca.crt" || { echo "the CA is not the backup's" && exit 99; }
kube get secrets --all-namespaces -o name >/dev/null
