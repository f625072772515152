# shellcheck shell=sh disable=SC2154
# Lays a host out as kubespray leaves one, once the programs, containerd and the images are on it.
# The control plane is at 192.0.2.11. This follows kubespray's files and settings, and is not kubespray.

ssl=/etc/kubernetes/ssl etcd_ssl=/etc/ssl/etcd/ssl token=abcdef.0123456789abcdef
scheduler=/etc/kubernetes/kubescheduler-config.yaml
# Of the one member. Another host than the control plane runs host_etcd by itself, and hands its certificates over.
etcd=192.0.2.11

# registry NAME SERVER MIRROR
registry() {
    mkdir -p "/etc/containerd/certs.d/$1"
    printf '%s\n' "server = \"$2\"" "[host.\"$3\"]" '  capabilities = ["pull","resolve"]' '  skip_verify = false' \
        '  override_path = false' >"/etc/containerd/certs.d/$1/hosts.toml"
}

# arguments NAME=VALUE...: as items of a component's extraArgs.
arguments() {
    for argument; do printf '  - {name: %s, value: "%s"}\n' "${argument%%=*}" "${argument#*=}"; done
}

# node NAME ADDRESS
node() {
    rm -rf /var/lib/kprov
    registry docker.io https://docker.io https://registry-1.docker.io
    registry site.test http://192.0.2.1:5000 http://192.0.2.1:5001
    mkdir -p $ssl /etc/kubernetes/manifests
    ln -s $ssl /etc/kubernetes/pki
    cat >/etc/kubernetes/kubelet-config.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: $ssl/ca.crt}}
authorization: {mode: Webhook}
staticPodPath: /etc/kubernetes/manifests
cgroupDriver: systemd
containerLogMaxFiles: 7
containerLogMaxSize: 10Mi
maxPods: 99
podPidsLimit: -1
readOnlyPort: 0
failSwapOn: True
eventRecordQPS: 50
maxParallelImagePulls: 1
nodeStatusUpdateFrequency: "10s"
address: "$2"
healthzPort: 10248
healthzBindAddress: "127.0.0.1"
rotateCertificates: true
clusterDomain: cluster.local
clusterDNS: [10.233.0.3]
kubeReserved: {cpu: 100m, memory: 256Mi}
resolvConf: /etc/resolv.conf
END
    cat >/etc/kubernetes/kubelet.env <<END
KUBELET_ADDRESS="--node-ip=$2"
KUBELET_HOSTNAME="--hostname-override=$1"
KUBELET_ARGS="--v=2 --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --config=/etc/kubernetes/kubelet-config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf"
END
    cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/local/bin/kubelet $KUBELET_ADDRESS $KUBELET_HOSTNAME $KUBELET_ARGS
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
END
    systemctl daemon-reload
    systemctl -q enable kubelet
}

host_etcd() (
    mkdir -p $etcd_ssl
    cd $etcd_ssl || exit
    key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500"
    # shellcheck disable=SC2086
    openssl req -x509 $key -subj /CN=etcd-ca -keyout ca-key.pem -out ca.pem 2>/dev/null
    for name in member-cp1 admin-cp1 node-cp1; do
        # shellcheck disable=SC2086
        openssl req -x509 $key -subj /CN=etcd-$name -keyout $name-key.pem -out $name.pem -CA ca.pem -CAkey ca-key.pem \
            -addext "subjectAltName=IP:$etcd,IP:127.0.0.1" -addext basicConstraints=CA:false 2>/dev/null
    done
    {
        printf 'ETCD_%s\n' NAME=etcd1 DATA_DIR=/var/lib/etcd INITIAL_CLUSTER=etcd1=https://$etcd:2380 \
            INITIAL_CLUSTER_TOKEN=k8s_etcd ELECTION_TIMEOUT=5000 HEARTBEAT_INTERVAL=250 \
            METRICS=basic PROXY=off LOG_LEVEL=info MAX_WALS=5 EXPERIMENTAL_INITIAL_CORRUPT_CHECK=True \
            LISTEN_CLIENT_URLS=https://$etcd:2379,https://127.0.0.1:2379 ADVERTISE_CLIENT_URLS=https://$etcd:2379 \
            LISTEN_PEER_URLS=https://$etcd:2380 INITIAL_ADVERTISE_PEER_URLS=https://$etcd:2380
        for side in ETCD ETCD_PEER; do
            printf "${side}_%s\n" CLIENT_CERT_AUTH=true TRUSTED_CA_FILE=$etcd_ssl/ca.pem \
                CERT_FILE=$etcd_ssl/member-cp1.pem KEY_FILE=$etcd_ssl/member-cp1-key.pem
        done
    } >/etc/etcd.env
    printf '%s\n' '[Service]' EnvironmentFile=/etc/etcd.env ExecStart=/usr/local/bin/etcd Restart=always \
        '[Install]' WantedBy=multi-user.target >/etc/systemd/system/etcd.service
    systemctl daemon-reload
    systemctl -q enable --now etcd
)

# control_plane PHASES_TO_SKIP
control_plane() {
    node cp1 192.0.2.11
    [ $etcd != 192.0.2.11 ] || host_etcd
    cat >$ssl/secrets_encryption.yaml <<END
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{secretbox: {keys: [{name: key, secret: $(head -c 32 /dev/urandom | base64)}]}}, {identity: {}}]}]
END
    cat >$scheduler <<END
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
leaderElection: {leaseDuration: 15s, renewDeadline: 10s}
END
    # The API server finds this folder at /etc/kubernetes, and one of its files names the other.
    mkdir /etc/kubernetes/admission-controls
    cat >/etc/kubernetes/admission-controls/admission-controls.yaml <<END
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins: [{name: PodSecurity, path: /etc/kubernetes/podsecurity.yaml}]
END
    printf '%s\n' 'apiVersion: pod-security.admission.config.k8s.io/v1' 'kind: PodSecurityConfiguration' \
        >/etc/kubernetes/admission-controls/podsecurity.yaml
    cat >/etc/kubernetes/kubeadm-config.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
localAPIEndpoint: {advertiseAddress: 192.0.2.11}
nodeRegistration: {name: cp1, imagePullPolicy: Never, ignorePreflightErrors: [all]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: cluster.local
kubernetesVersion: v$version
controlPlaneEndpoint: 192.0.2.11:6443
certificatesDir: $ssl
imageRepository: $repository
dns: {imageTag: v1.8.4}
networking: {serviceSubnet: 10.233.0.0/18, podSubnet: 10.233.64.0/18}
etcd:
  external: {endpoints: ["https://$etcd:2379"], caFile: $etcd_ssl/ca.pem, certFile: $etcd_ssl/node-cp1.pem, keyFile: $etcd_ssl/node-cp1-key.pem}
apiServer:
  certSANs: [kubernetes, kubernetes.default, kubernetes.default.svc, kubernetes.default.svc.cluster.local, 10.233.0.1,
    localhost, 127.0.0.1, "::1", lb-apiserver.kubernetes.local, 192.0.2.11, cp1]
  extraArgs:
$(arguments etcd-compaction-interval=5m0s default-not-ready-toleration-seconds=300 default-unreachable-toleration-seconds=300 \
        anonymous-auth=True authorization-mode=Node,RBAC bind-address=:: apiserver-count=1 endpoint-reconciler-type=lease \
        service-node-port-range=30000-32767 service-cluster-ip-range=10.233.0.0/18 profiling=False request-timeout=1m0s \
        kubelet-preferred-address-types=InternalDNS,InternalIP,Hostname,ExternalDNS,ExternalIP enable-aggregator-routing=False \
        service-account-lookup=True storage-backend=etcd3 allow-privileged=true event-ttl=2h0m0s \
        encryption-provider-config=$ssl/secrets_encryption.yaml admission-control-config-file=/etc/kubernetes/admission-controls.yaml)
  extraVolumes:
  - {name: audit-logs, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}
  - {name: admission-control-configs, hostPath: /etc/kubernetes/admission-controls, mountPath: /etc/kubernetes, pathType: DirectoryOrCreate}
controllerManager:
  extraArgs:
$(arguments node-monitor-grace-period=40s node-monitor-period=5s cluster-cidr=10.233.64.0/18 service-cluster-ip-range=10.233.0.0/18 \
        node-cidr-mask-size-ipv4=24 profiling=False terminated-pod-gc-threshold=12500 bind-address=:: \
        leader-elect-lease-duration=15s leader-elect-renew-deadline=10s configure-cloud-routes=false)
scheduler:
  extraArgs:
$(arguments bind-address=:: config=$scheduler profiling=False)
  extraVolumes: [{name: kubescheduler-config, hostPath: $scheduler, mountPath: $scheduler, readOnly: true}]
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: ipvs
END
    kubeadm init --config /etc/kubernetes/kubeadm-config.yaml --skip-phases "$1" >/dev/null
    export KUBECONFIG=/etc/kubernetes/admin.conf
    kubectl create secret generic early --from-literal text=written-before-adoption
    kubectl -n kube-system create service clusterip coredns --clusterip 10.233.0.3 --tcp 53 --dry-run=client -o json |
        sed 's/"TCP"/"UDP"/' | kubectl set selector --local -f - k8s-app=kube-dns -o json | kubectl create -f -
    [ "$1" != addon ] || return 0

    kubeadm init phase addon coredns --config /etc/kubernetes/kubeadm-config.yaml
    kubectl -n kube-system delete service kube-dns
    kubectl -n kube-system label deployment coredns addonmanager.kubernetes.io/mode=Reconcile
    kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's|server: .*|server: https://127.0.0.1:6443|' | kubectl replace -f -
    kubectl -n kube-system delete pods -l k8s-app=kube-proxy
}

# join NAME: only control planes have kubectl.
join() {
    rm /usr/local/bin/kubectl
    kubeadm join 192.0.2.11:6443 --node-name "$1" --token $token --discovery-token-unsafe-skip-ca-verification \
        --ignore-preflight-errors all >/dev/null
}

# worker NAME ADDRESS
worker() {
    node "$1" "$2"
    mkdir -p /etc/nginx
    cat >/etc/nginx/nginx.conf <<END
load_module /usr/lib/nginx/modules/ngx_stream_module.so;
error_log stderr notice;
events {}
stream {
  upstream kube_apiserver {
    server 192.0.2.11:6443;
  }
  server {
    listen 127.0.0.1:6443;
    proxy_pass kube_apiserver;
  }
}
END
    cat >/etc/kubernetes/manifests/nginx-proxy.yml <<END
apiVersion: v1
kind: Pod
metadata: {name: nginx-proxy, namespace: kube-system}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
  - {name: nginx-proxy, image: "$repository/nginx:lab", command: [/usr/sbin/nginx, -g, "daemon off;"], volumeMounts: [{name: settings, mountPath: /etc/nginx}]}
  volumes: [{name: settings, hostPath: {path: /etc/nginx}}]
END
    join "$1"
    sed -i 's|server: .*|server: https://localhost:6443|' /etc/kubernetes/kubelet.conf
    systemctl restart kubelet
}
