# shellcheck shell=sh
# Takes Kubernetes off a host. It leaves etcd's membership alone, and deletes nothing through a mount.

# mounts_below FOLDER, deepest first
mounts_below() {
    cut -d ' ' -f 5 /proc/self/mountinfo | grep "^$(readlink -m "$1")/" | sort -r | sed 's/\\/\\0/g' |
        while read -r escaped; do printf '%b\n' "$escaped"; done
}

refuse_mounts_below() {
    for folder; do
        mounted=$(mounts_below "$folder")
        [ -z "$mounted" ] || fail "nothing is deleted while this is mounted: $mounted"
    done
}

# dismantle [ASIDE]: with ASIDE, the certificates and etcd's data are moved there and not deleted.
dismantle() {
    systemctl stop kubelet 2>/dev/null || true
    # kubeadm would delete through a mount that it fails to release.
    mounts_below /var/lib/kubelet | while read -r mount; do umount "$mount" || true; done
    refuse_mounts_below /var/lib/kubelet /etc/kubernetes /var/lib/etcd
    # Data without etcd's CA beside it is somebody else's. The note outlasts the CA if this is cut off.
    mkdir -p /var/lib/kprov/pending
    [ ! -e /etc/kubernetes/pki/etcd/ca.crt ] || touch /var/lib/kprov/pending/etcd-data
    [ -e /var/lib/kprov/pending/etcd-data ] && etcd=pod || etcd=none
    [ "$etcd" = none ] || [ ! -e /etc/etcd.env ] || etcd=service${spares_etcd_service:+-spared}
    if [ -n "${1:-}" ]; then
        (umask 077 && mkdir -p "$1")
        [ ! -d /etc/kubernetes ] || cp -a /etc/kubernetes "$1"
        [ "$etcd" != service-spared ] || cp -a /etc/kubernetes/pki/etcd "$1"
    fi
    if [ "$etcd" = service ]; then
        systemctl -q disable --now etcd
        [ -z "${1:-}" ] || cp /etc/etcd.env "$1"
        rm -f /etc/etcd.env /var/lib/kprov/pending/etcd-member
    fi
    if command -v kubeadm >/dev/null; then
        systemctl -q is-active crio && socket=crio/crio.sock || socket=containerd/containerd.sock
        kubeadm reset --force --skip-phases remove-etcd-member --kubeconfig /dev/null --cri-socket "unix:///run/$socket"
    fi
    [ "$etcd" != service-spared ] || cp -a "$1/etcd" /etc/kubernetes/pki/
    # With containerd down, kubeadm only warns that the containers are still running.
    for pod in etcd kube-apiserver kube-controller-manager kube-scheduler; do
        pid=$(process $pod)
        [ -z "$pid" ] || ! grep -q /etc/kubernetes/ "/proc/$pid/cmdline" || end_process "$pid" 0
    done
    case $etcd in pod | service)
        [ -z "${1:-}" ] || [ ! -e /var/lib/etcd/member ] || mv /var/lib/etcd/member "$1"
        rm -rf /var/lib/etcd/member
        ;;
    esac
    rm -f /var/lib/kprov/building /var/lib/kprov/pending/turn /var/lib/kprov/pending/etcd-data
}
