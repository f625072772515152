# shellcheck shell=sh disable=SC2154
# Renewing a host's certificates. $config keeps kubeadm from asking the API, which may be down.

renew_files() { printf %s "$config" | kubeadm certs renew all --config /dev/stdin; }

# etcd reads its certificates at each handshake. The others hold on to their client certificates.
restart_pods() {
    missing=$(missing_files | grep -v '^etcd ') || true
    [ -z "$missing" ] || { echo "nothing is restarted while files are missing: $missing" >&2 && exit 1; }
    for pod in kube-controller-manager kube-scheduler kube-vip kube-apiserver; do
        pid=$(process $pod)
        [ -z "$pid" ] || end_process "$pid" 15
    done
    # Ends the back-off of pods that have been failing.
    systemctl restart kubelet
}
