# kubeadm issues only a pair that is missing. It works in a folder of its own, so the live pairs are never absent.
pki=/etc/kubernetes/pki
rm -rf "$stage"
mkdir -m 700 "$stage" "$stage/etcd"
for ca in ca etcd/ca; do
    [ -e "$pki/$ca.key" ] || continue
    ln -s "$pki/$ca.crt" "$stage/$ca.crt"
    ln -s "$pki/$ca.key" "$stage/$ca.key"
done
