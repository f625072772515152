
# Prints `COMPONENT PATH` for each certificate, key, kubeconfig or configuration that a component is given and the host lacks.
missing_files() {
    manifests=/etc/kubernetes/manifests
    grep -sE '^ *- --[a-z-]*=/etc/(kubernetes/((pki|ssl|kprov)/|[a-z-]*\.conf$)|ssl/etcd/)' $manifests/etcd.yaml \
        $manifests/kube-apiserver.yaml $manifests/kube-controller-manager.yaml $manifests/kube-scheduler.yaml |
        while IFS='=' read -r start file; do
            manifest=${start%%:*}
            case $start in *-path | *-dir) continue ;; esac
            [ ! -s "$file" ] || continue
            # The pod may get it from another path on the host.
            ! grep -q "mountPath: $file\$" "$manifest" || grep -q " path: $file\$" "$manifest" || continue
            manifest=${manifest##*/}
            echo "${manifest%.yaml} $file"
        done
    [ ! -e /etc/etcd.env ] || sed -n 's/^ETCD_[A-Z_]*_FILE="\{0,1\}\([^"]*\).*/\1/p' /etc/etcd.env |
        while read -r file; do [ -s "$file" ] || echo "etcd $file"; done
    # Those elsewhere come through a mount, and a kubelet puts a folder in the place of one that is missing.
    named_files | while read -r component kind flag file; do
        case $kind:$flag:$file in
        *:log-file:* | *:kubeconfig:* | *-kubeconfig:* | *:/etc/kubernetes/pki/* | *:/etc/kubernetes/ssl/*) ;;
        argument:*-file:* | argument:*config:*) [ -f "$file" ] || echo "$component $file" ;;
        esac
    done
}
