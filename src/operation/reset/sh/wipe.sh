# Removes what kprov added to a host whose Kubernetes is dismantled. "$@" are the files that other steps merge back.

owns() { grep -sqxF -e "$1" "$state/owned"; }
programs=${bin_dir:-/usr/local/bin} crio=${bin_dir:-/usr/local/lib}/cri-o/crio

# Deletes the chains of Kubernetes, CNI and kprov, and the rules that lead to them. Nothing else is touched.
remove_rules() {
    "$1-save" | sed -nE '
        /^\*/ { p; s/.*//; h; d; }
        /^:(KUBE-|CNI-|KPROV-|FLANNEL-|cali-|CILIUM_|OVN-)/ { s/^:([^ ]*).*/\1/; s/^/-F /p; s/^-F/-X/; H; d; }
        /^-A (KUBE-|CNI-|KPROV-|FLANNEL-|cali-|CILIUM_|OVN-)/ d
        / -j (KUBE-|CNI-|KPROV-|FLANNEL-|cali-|CILIUM_|OVN-)/ { s/^-A/-D/p; d; }
        /^COMMIT/ { x; s/^\n//; /./p; x; p; }' | "$1-restore" -w --noflush
}

# Docker keeps its images in containerd's folder too, and so may anybody. A daemon that cannot be asked proves nothing.
containerd_is_kubernetes_alone() {
    [ ! -e "$state/applied/shared-containerd" ] && ! command -v dockerd >/dev/null || return
    systemctl start containerd && namespaces=$(timeout 30 ctr namespaces ls -q) || return
    [ "${namespaces:-k8s.io}" = k8s.io ]
}

# Podman and Buildah share CRI-O's storage, named volumes included.
storage_is_crios_alone() {
    [ ! -e "$state/applied/shared-crio" ] && ! command -v podman >/dev/null && ! command -v buildah >/dev/null || return
    for theirs in volumes libpod db.sql; do [ ! -e /var/lib/containers/storage/$theirs ] || return; done
}

# An earlier run's script has finished the wipe meanwhile.
[ -d "$state" ] || exit 0

# Noted, since a rerun could no longer ask the daemon.
if owns "$programs/containerd" && [ ! -e "$state/pending/containerd-root" ]; then
    if containerd_is_kubernetes_alone; then
        touch "$state/pending/containerd-root"
    elif systemctl -q is-active containerd; then
        ctr -n k8s.io images ls -q | xargs -r ctr -n k8s.io images rm --sync >/dev/null
    fi
fi

routes=/etc/kubernetes/kprov/network/routes.sh
systemctl stop kprov-network 2>/dev/null || true
[ ! -e $routes ] || [ ! -e ${routes%/*}/peers ] || sh $routes remove
for iptables in iptables ip6tables; do
    ! command -v $iptables-save >/dev/null || remove_rules $iptables
done
for family in ip ip6; do nft delete table $family kube-proxy 2>/dev/null || true; done
for link in cni0 kprov0 kube-ipvs0 nodelocaldns flannel.1 flannel-v6.1 vxlan.calico vxlan-v6.calico cilium_host cilium_vxlan; do
    ip link delete $link 2>/dev/null || true
done
[ ! -e /etc/cni/net.d/01-kube-ovn.conflist ] || touch "$state/pending/kube-ovn"
# What the pod networks write, which would win over the next cluster's.
for file in 00-multus.conf 01-kube-ovn.conflist 05-cilium.conflist 10-calico.conflist calico-kubeconfig 10-flannel.conflist; do
    rm -f /etc/cni/net.d/$file
done
rm -f /run/flannel/subnet.env /var/lib/calico/nodename
# What a reboot left of an upload.
rm -f "$programs"/.*.kprov-staged*
[ -z "$virtual_ip" ] || ip address delete "$virtual_ip" dev "$interface" 2>/dev/null || true

touch "$state/owned"
sed -n 's|^/etc/systemd/system/\([^/]*\)$|\1|p' "$state/owned" | while read -r unit; do
    [ ! -e "/etc/systemd/system/$unit" ] || systemctl -q disable --now "$unit"
done
folders="/var/lib/cni /etc/kubernetes/kprov /etc/kubernetes/tmp"
# A new cluster must not meet kube-ovn's old databases. Without its CNI file, they are somebody else's OVN.
[ ! -e "$state/pending/kube-ovn" ] || folders="$folders /etc/origin/ovn /etc/origin/openvswitch"
if [ -e "$state/pending/containerd-root" ] && [ "$containerd_data" = /var/lib/containerd ]; then
    folders="$folders /var/lib/containerd"
elif [ -e "$state/pending/containerd-root" ]; then
    # A folder of the operator's choice may hold other things.
    refuse_mounts_below "$containerd_data"/io.containerd.* "$containerd_data/tmpmounts"
    rm -rf --one-file-system "$containerd_data"/io.containerd.* "$containerd_data/tmpmounts"
fi
! owns "$crio" || folders="$folders /var/lib/crio"
if owns "$crio" && storage_is_crios_alone; then
    umount /var/lib/containers/storage/overlay 2>/dev/null || true
    folders="$folders /var/lib/containers/storage"
fi
[ ! -L /etc/kubernetes/pki ] || rm /etc/kubernetes/pki
# shellcheck disable=SC2086
refuse_mounts_below $folders "$state"
for folder in $folders; do
    # It may be a disk of its own, which is emptied and stays.
    [ ! -d "$folder" ] || find "$folder/" -xdev -mindepth 1 -delete
    rmdir "$folder" 2>/dev/null || true
done

while read -r path; do
    rm -f "$path"
    case $path in *.service.d/* | */networkd.conf.d/* | */containerd* | */crio* | */cri-o/* | /opt/cni/* | /etc/cni/*) rmdir "${path%/*}" 2>/dev/null || true ;; esac
done <"$state/owned"
[ ! -d "$state/originals" ] || find "$state/originals" -type f | while read -r original; do
    path=${original#"$state/originals"}
    case $path in /etc/kubernetes/* | /var/lib/kubelet/* | /etc/etcd.env) continue ;; esac
    for merged; do [ "$path" != "$merged" ] || continue 2; done
    mv -f "$original" "$(readlink -m "$path")"
done
rmdir /opt/cni /etc/cni /etc/containerd/certs.d /etc/containerd /etc/kubernetes/* /etc/kubernetes /var/lib/kubelet ${etcd_data:+"$etcd_data"} 2>/dev/null || true
systemctl daemon-reload
! systemctl -q is-active containerd || systemctl restart containerd
rm -rf "$state"
