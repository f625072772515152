#!/bin/bash
# Usage: scripted.sh build|upgrade VERSION CONTROL_PLANE WORKER
#        scripted.sh fleet VERSION CONTROL_PLANE WORKER...
# The least that works with ssh and kubeadm on test hosts. It checks nothing, and cannot be run twice.
set -euo pipefail
verb=$1 version=$2 plane=$3 worker=$4
programs=$KPROV_PARTS/kubernetes/$version/bin

# on ADDRESS SCRIPT: as root, over one connection for each host.
on() {
    ssh -F none -i "$KPROV_PARTS/key" -o UserKnownHostsFile=known_hosts -c aes128-gcm@openssh.com \
        -o ControlMaster=auto -o ControlPath="ssh-$verb-%h" -o ControlPersist=60 "ops@$1" "sudo sh -ec ${2@Q}"
}

kube() { on "$plane" "kubectl --kubeconfig /etc/kubernetes/admin.conf $*"; }

# send ADDRESS FOLDER TAR_ARGUMENT...
send() { tar -ch "${@:3}" | on "$1" "mkdir -p $2; tar -x --no-same-owner -C $2"; }

prepare() {
    send "$1" /usr/local/bin -C "$programs" kubeadm kubelet kubectl -C "$KPROV_PARTS/runtime/usr/sbin" runc \
        -C "$KPROV_PARTS/runtime2/usr/bin" containerd containerd-shim-runc-v2 ctr
    send "$1" /opt/cni/bin -C "$KPROV_PARTS/runtime/usr/lib/cni" bridge host-local loopback portmap
    on "$1" "mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-bridge.conf <<END
{\"cniVersion\": \"1.0.0\", \"name\": \"pods\", \"type\": \"bridge\", \"ipam\": {\"type\": \"host-local\", \"subnet\": \"$2\"}}
END
cat >/etc/systemd/system/containerd.service <<END
[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
END
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml \$KUBELET_KUBEADM_ARGS
Restart=always
END
sysctl -qw net.ipv4.ip_forward=1
systemctl daemon-reload
systemctl start containerd
ctr -n k8s.io images import - >/dev/null" <images.tar
}

build() {
    prepare "$worker" 10.244.1.0/24 &
    prepare "$plane" 10.244.0.0/24
    wait $!
    on "$plane" 'cat >/root/kubeadm.yaml; kubeadm init --config /root/kubeadm.yaml --skip-phases addon' <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$version
imageRepository: rig.test
etcd: {local: {imageTag: 3.5.16-0}}
networking: {podSubnet: 10.244.0.0/16}
END
    on "$worker" "$(on "$plane" 'kubeadm token create --print-join-command')"
    kube wait --for condition=Ready nodes --all --timeout 5m
}

# upgrade_node ADDRESS NAME KUBEADM_ARGUMENTS: the steps of Kubernetes' own guide, in its order.
upgrade_node() {
    send "$1" /usr/local/bin -C "$programs" kubeadm
    on "$1" "ctr -n k8s.io images import - >/dev/null; kubeadm upgrade $3 --skip-phases addon \
        --ignore-preflight-errors ImagePull,CreateJob,CoreDNSUnsupportedPlugins,CoreDNSMigration" <images.tar
    kube drain --ignore-daemonsets "$2"
    send "$1" /usr/local/bin -C "$programs" kubelet kubectl
    on "$1" 'systemctl restart kubelet'
    kube wait "node/$2" "--for=jsonpath={.status.nodeInfo.kubeletVersion}=v$version" --timeout 5m
    kube uncordon "$2"
}

upgrade() {
    upgrade_node "$plane" n0 "apply --yes v$version"
    upgrade_node "$worker" n1 node
    kube wait --for condition=Ready nodes --all --timeout 5m
}

# fleet WORKER...: in batches of a fifth.
fleet() {
    local number=0 batch=() address job
    upgrade_node "$plane" n0 "apply --yes v$version"
    for address; do
        upgrade_node "$address" "n$((++number))" node &
        batch+=($!)
        [ "${#batch[@]}" = $(($# / 5)) ] || continue
        for job in "${batch[@]}"; do wait "$job"; done
        batch=()
    done
    kube wait --for condition=Ready nodes --all --timeout 5m
}

case $verb in
fleet) fleet "${@:4}" ;;
build) build ;;
upgrade) upgrade ;;
*) exit 2 ;;
esac
