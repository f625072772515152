# Takes Kubernetes off a host. It leaves etcd's membership alone, and deletes nothing through a mount.
# $etcd_data is the folder of the host's member of etcd, or empty if it has none. $kubelet_data is the kubelet's --root-dir.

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

# The script of a run that was killed may still be at work.
await_earlier_run() {
    exec 7>/run/kprov-dismantle.lock
    flock 7
}

# keep_etcd_data DATA_DIR ASIDE: the data is removed only once a whole copy is in ASIDE.
keep_etcd_data() {
    [ -e "$1/member" ] || return 0
    (umask 077 && mkdir -p "$2")
    rm -rf "$2/member.part"
    cp -al "$1/member" "$2/member.part" 2>/dev/null || { rm -rf "$2/member.part" && cp -a "$1/member" "$2/member.part"; }
    sync -f "$2"
    [ ! -e "$2/member" ] && kept=$2/member || kept=$(mktemp -u "$2/member.XXX")
    mv -T "$2/member.part" "$kept"
    delete_etcd_data "$1"
}

# In one step as far as etcd can tell, which must never start from a part of its data.
delete_etcd_data() {
    rm -rf "$1/member.deleted"
    [ ! -e "$1/member" ] || mv -T "$1/member" "$1/member.deleted"
    rm -rf "$1/member.deleted"
}

# keep_keys ASIDE: only the first copy is whole, so a rerun makes no second.
keep_keys() {
    (umask 077 && mkdir -p "$1")
    [ -d /etc/kubernetes ] && [ ! -e "$1/kubernetes" ] || return 0
    rm -rf "$1/kubernetes.part"
    cp -a /etc/kubernetes "$1/kubernetes.part"
    if [ -L /etc/kubernetes/pki ] && [ -d /etc/kubernetes/pki ]; then
        rm "$1/kubernetes.part/pki"
        cp -a /etc/kubernetes/pki/. "$1/kubernetes.part/pki"
    fi
    [ ! -e /etc/etcd.env ] || cp -p /etc/etcd.env "$1"
    sync -f "$1"
    mv -T "$1/kubernetes.part" "$1/kubernetes"
}

# dismantle [ASIDE]: with ASIDE, the certificates and etcd's data are moved there and not deleted.
dismantle() {
    [ -z "${1:-}" ] || keep_keys "$1"
    # Data without etcd's CA beside it is somebody else's. The note outlasts the CA and the manifest if this is cut off.
    note=/var/lib/kprov/pending/etcd-data
    mkdir -p ${note%/*}
    [ -e $note ] || [ -z "$etcd_data" ] || [ ! -e /etc/kubernetes/pki/etcd/ca.crt ] || echo "$etcd_data" >$note
    [ ! -s $note ] || etcd_data=$(cat $note)
    [ -e $note ] && [ -n "$etcd_data" ] && etcd=pod || etcd=none
    [ "$etcd" = none ] || [ ! -e /etc/etcd.env ] || etcd=service${spares_etcd_service:+-spared}

    systemctl stop kubelet 2>/dev/null || true
    # kubeadm would delete through a mount that it fails to release.
    # A folder of the operator's choice may hold other things, so only the kubelet's own parts of it are touched.
    for folder in /var/lib/kubelet "$kubelet_data/pods" "$kubelet_data/plugins"; do
        mounts_below "$folder" | while read -r mount; do umount "$mount" || true; done
    done
    refuse_mounts_below /var/lib/kubelet "$kubelet_data/pods" "$kubelet_data/plugins" /etc/kubernetes ${etcd_data:+"$etcd_data"}
    if [ "$etcd" = service ]; then
        systemctl -q disable --now etcd
        rm -f /etc/etcd.env /var/lib/kprov/pending/etcd-member
    fi
    if command -v kubeadm >/dev/null; then
        systemctl -q is-active crio && socket=crio/crio.sock || socket=containerd/containerd.sock
        kubeadm reset --force --skip-phases remove-etcd-member --kubeconfig /dev/null --cri-socket "unix:///run/$socket"
    fi
    # kubeadm empties only /var/lib/kubelet.
    for part in pods plugins plugins_registry pod-resources checkpoints cpu_manager_state memory_manager_state \
        dra_manager_state allocated_pods_state actuated_pods_state; do
        rm -rf --one-file-system "${kubelet_data:?}/$part"
    done
    [ "$etcd" != service-spared ] || cp -a "$1/kubernetes/pki/etcd" /etc/kubernetes/pki/
    # With containerd down, kubeadm only warns that the containers are still running.
    for pod in etcd kube-apiserver kube-controller-manager kube-scheduler; do
        pid=$(process $pod)
        [ -z "$pid" ] || ! grep -q /etc/kubernetes/ "/proc/$pid/cmdline" || end_process "$pid" 0
    done
    case $etcd in pod | service)
        if [ -n "${1:-}" ]; then keep_etcd_data "$etcd_data" "$1"; else delete_etcd_data "$etcd_data"; fi
        ;;
    esac
    rm -rf /var/lib/kprov/job
    (cd /var/lib/kprov && rm -f building cluster-uid pending/turn pending/settling applied/kubeadm-upgrade pending/init-in-place pending/etcd-data)
}
