# Fails if one of kubeadm's named checks does. Its plan also needs things that the upgrade does not, such as one CoreDNS.
said=$(NO_PROXY='*' kubeadm upgrade plan "$@" 2>&1) && exit
echo "$said" | grep -F '[ERROR ' >&2 || exit 0
fail "no node was drained; preflight.kubeadm_ignore passes over a check by its name"
