# shellcheck shell=sh
# The files that the API server's arguments name and that neither kubeadm nor kprov makes, such as an adopted encryption key.

pack_api_files() {
    sed -n '/--audit-log-path=/d; s|^ *- --[a-z-]*=\(/.*\)|\1|p' /etc/kubernetes/manifests/kube-apiserver.yaml 2>/dev/null |
        grep -Ev '^/etc/kubernetes/(kprov/|(pki|ssl)/.*\.(crt|key|pub)$)' |
        while read -r file; do [ ! -f "$file" ] || echo "${file#/}"; done | tar -c -h -C / -T -
}

unpack_api_files() { tar -x -C / --skip-old-files; }
