# Prints one fact to a line, its name first. A fact that cannot be had is left out.
set +e
echo "time $(date +%s)"
IFS=. read -r seconds _ </proc/uptime && echo "uptime $seconds"
echo "uname $(uname -s -m)"
echo "release $(uname -r)"
systemctl --version | head -n 1
echo "hostname $(uname -n)"
echo "cpus $(nproc)"
echo "glibc $(getconf GNU_LIBC_VERSION)"
echo "disk $(df -Pk /var/lib | tail -n 1)"
while read -r name kib _; do
    [ "$name" != MemTotal: ] || { echo "memory $kib"; break; }
done </proc/meminfo
[ ! -d /run/systemd/system ] || echo "has systemd"
if read -r controllers </sys/fs/cgroup/cgroup.controllers; then
    echo "has cgroup2"
else
    controllers=$(sed -n 's/\t.*\t1$//p' /proc/cgroups)
fi
for controller in $controllers; do echo "cgroup $controller"; done
echo "vendor $(cd /sys/class/dmi/id && cat sys_vendor bios_version product_name chassis_asset_tag | tr '\n' ' ')"
for manager in systemd-networkd NetworkManager fapolicyd systemd-proxy; do
    ! has_manager $manager || echo "manager $manager"
done
# cloud-init's header names the template from which it writes the file at each boot.
template=$(grep -om 1 '/etc/cloud/templates/hosts\.[a-z]*\.tmpl' /etc/hosts) && [ -e "$template" ] && echo "hosts-template $template"
[ ! -e "$peers" ] || sed -n 's/^tunnel .*/has vxlan/p; s/^wireguard .*/has wireguard/p' "$peers" | grep . || echo "has direct-routes"
[ ! -d "$etcd_data/lost+found" ] || [ "$(ls -A "$etcd_data")" != lost+found ] || echo "has etcd-disk"
[ ! -e /etc/kubernetes/kubelet.conf ] || echo "has kubelet-conf"
[ ! -e /etc/kubernetes/manifests/nginx-proxy.yml ] || printf 'has %s\n' nginx-proxy balancer-pod
[ ! -e /etc/kubernetes/manifests/haproxy.yml ] || echo "has balancer-pod"
if [ -e "$etcd_data/member" ]; then
    echo "has etcd-data"
    # etcd keeps its keys in the clear.
    ! head -c 50000000 "$etcd_data/member/snap/db" | grep -qazF /configmaps/kube-system/kubeadm-config || echo "has etcd-objects"
fi
[ ! -s /etc/kubernetes/bootstrap-kubelet.conf ] || echo "has bootstrap-kubelet-conf"
[ ! -e /etc/kubernetes/pki/sa.pub ] || [ "$(grep -c BEGIN /etc/kubernetes/pki/sa.pub)" -lt 2 ] || echo "has several-sa-keys"
can_write() {
    folder=$1
    while [ ! -d "$folder/" ]; do folder=${folder%/*}; done
    [ -w "$folder/" ]
}
can_write "${bin_dir:-/usr/local/bin}" || echo "has read-only-bin-dir"
flexvolumes=/usr/libexec/kubernetes/kubelet-plugins/volume/exec
[ -d $flexvolumes ] || can_write $flexvolumes || echo "has no-room-for-flexvolumes"
[ ! -d /var/backups/kprov ] || echo "has backups"
# A workload may run a program of the same name, but not in the host's network.
grep -sHxE 'etcd|kube-(apiserver|controller|scheduler|proxy)' /proc/[0-9]*/comm | while IFS=/: read -r _ _ pid _ name; do
    # shellcheck disable=SC3013 # dash and BusyBox have it
    [ ! "/proc/$pid/ns/net" -ef /proc/self/ns/net ] || echo "process $name"
done
missing_files | while read -r line; do echo "missing $line"; done
[ ! -d /sys/kernel/security/apparmor ] || echo "has apparmor"
[ ! -e /sys/fs/selinux/enforce ] || [ "$(cat /sys/fs/selinux/enforce)" = 0 ] || echo "has selinux"
! command -v firewall-cmd >/dev/null || ! systemctl -q is-active firewalld || echo "has firewalld"
# ufw's unit is active also while the firewall is off.
! command -v ufw >/dev/null || ! ufw status | grep -q '^Status: active' || echo "has ufw"
# On a node the tables are large, and preflight has no use for them.
[ -e /etc/kubernetes/kubelet.conf ] || for save in iptables-save ip6tables-save; do
    $save | sed -En "/^\*filter/,/^COMMIT/ s/^(:|-A )INPUT /input $save /p"
done
for folder in /etc /usr/local/lib /usr/lib /lib; do
    for unit in containerd crio etcd; do [ ! -e $folder/systemd/system/$unit.service ] || echo "unit $unit"; done
done
for bundle in $ca_bundles; do
    [ ! -s "$bundle" ] || echo "has ca-certificates"
done
for program in $package_managers; do
    ! command -v "$program" >/dev/null || echo "package-manager $program"
done

ip -o address show scope global | sed 's/^/address /'
ip -o link show | sed -n 's/^[0-9]*: \([^:@]*\).* mtu \([0-9]*\) .*/mtu \1 \2/p'
ip route show default | sed 's/^/route4 /'
ip -6 route show default | sed 's/^/route6 /'
# The interfaces on which the kernel itself takes routes from router advertisements, or kprov has seen it do so.
ip -6 route show proto ra | sed -n 's/.* dev \([^ ]*\).*/\1/p' | while read -r interface; do
    ! grep -qx 1 "/proc/sys/net/ipv6/conf/$interface/accept_ra" || echo "advertised $interface"
done
[ ! -e /etc/sysctl.d/99-zz-kprov.conf ] || sed -n 's|^net/ipv6/conf/\(.*\)/accept_ra = 2$|advertised \1|p' /etc/sysctl.d/99-zz-kprov.conf
sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/port \1/p' /proc/net/tcp /proc/net/tcp6

# Only programs that kprov has no record of are asked for their version.
version_of() {
    [ ! -e "/var/lib/kprov/installed/$1" ] && path=$(command -v "$2") || return
    name=$1
    shift 2
    echo "foreign $name $path $("$path" "$@" 2>&1 </dev/null | tr '\n' ' ')"
}
version_of kubeadm kubeadm version -o short
version_of kubelet kubelet --version
version_of kubectl kubectl version --client -o yaml
version_of containerd containerd --version
version_of runc runc --version
version_of crictl crictl --version
version_of crio crio --version
version_of etcd etcd --version
version_of helm helm version --short
version_of cni-plugins /opt/cni/bin/bridge --version

[ ! -e /var/lib/kprov/lock ] || flock -n -s /var/lib/kprov/lock true || echo locked
if [ -e /var/lib/kprov/building ]; then
    [ ! -d /var/lib/kprov/job ] || echo "job recorded"
    # A job that has ended since its status was read counts too, or it would be taken for one that died.
    if systemctl -q is-active kprov-kubeadm || [ -s /var/lib/kprov/job/status ]; then echo "job alive"; fi
    # This needs neither etcd nor the API to run.
    if [ -e /var/lib/kprov/pending/init-in-place ] || grep -sqE '^\[(upload-config|bootstrap-token)\]' /var/lib/kprov/job/log ||
        grep -sqazF /configmaps/kube-system/kubeadm-config "$etcd_data/member/snap/db"; then echo served; fi
fi
exit 0
