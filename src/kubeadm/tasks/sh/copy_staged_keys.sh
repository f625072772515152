# Only the keys that all control planes share. kubeadm issues the rest afresh.
mkdir -p /etc/kubernetes/pki/etcd
cd "$staged/pki" || exit
for file in ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key; do
    [ ! -e $file ] || cp -p $file /etc/kubernetes/pki/$file
done
[ ! -e ../encryption.yaml ] || [ -e "$key" ] || install -D -m 600 ../encryption.yaml "$key"
[ ! -e ../api-files.tar ] || unpack_api_files <../api-files.tar
