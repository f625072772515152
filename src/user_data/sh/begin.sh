set -e
[ ! -e /etc/kubernetes/kubelet.conf ] || exit 0
case $(uname -m):$architecture in x86_64:amd64 | aarch64:arm64) ;; *) fail "this is for $architecture; set the group's architecture" ;; esac
(umask 077; mkdir -p "$state"; echo "$format" >"$state/format"; echo "$cluster" >"$state/cluster")
