# kubeadm issues only a pair that is missing. It works on copies, so the live pair is never absent.
pki=/etc/kubernetes/pki
rm -rf "$stage"
mkdir -m 700 "$stage" "$stage/old"
cp -p $pki/apiserver.crt $pki/apiserver.key "$stage/old" || true
ln -s $pki/ca.crt $pki/ca.key "$stage"
