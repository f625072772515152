for file in "$certificate" /etc/kubernetes/kubelet.conf; do [ -s "$file" ] || fail "the kubelet has no certificate yet"; done
rm -f /etc/kubernetes/bootstrap-kubelet.conf
