# The kubelet starts over from the bootstrap file, and asks the API for a certificate of its own.
(umask 077; printf %s "$relayed" | base64 -d | sed "$edit" >/etc/kubernetes/bootstrap-kubelet.conf)
rm -f /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client*
