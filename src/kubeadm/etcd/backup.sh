# shellcheck shell=sh
# A backup, made on a control plane with the API server's own way to etcd.

api_server_has() { sed -n "s/^ *$1//p" /etc/kubernetes/manifests/kube-apiserver.yaml | head -n 1; }

save_snapshot() {
    for member in $(api_server_has '- --etcd-servers=' | tr , ' '); do
        ! etcdctl --endpoints "$member" --cacert "$(api_server_has '- --etcd-cafile=')" \
            --cert "$(api_server_has '- --etcd-certfile=')" --key "$(api_server_has '- --etcd-keyfile=')" \
            --command-timeout 30m --dial-timeout 5s snapshot save "$1" >&2 || break
    done
    etcdutl snapshot status "$1" >&2
}

# make_backup FILE
make_backup() (
    umask 077
    mkdir -p "${1%/*}"
    work=$(mktemp -d "${1%/*}/.backup.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    image=$(sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml 2>/dev/null | head -n 1)
    image=${image:-$(ctr -n k8s.io images ls -q 2>/dev/null | grep /etcd: | sort -V | tail -n 1)}
    with_etcd_tools "$image" save_snapshot etcd.db
    cp -rL /etc/kubernetes/pki pki
    key=/etc/kubernetes/kprov/apiserver/encryption.yaml
    [ ! -e $key ] || cp $key .
    encrypted=false
    [ "$(api_server_has '- --encryption-provider-config=')" != $key ] || encrypted=true
    pack_api_files >api-files.tar
    printf '{"format": 1, "cluster": "%s", "kubernetes": "%s", "created": "%s", "encrypted": %s, "etcd_sha256": "%s"}\n' \
        "$(cat /var/lib/kprov/cluster)" "$(api_server_has 'image: .*:v')" "$(date -u +%Y-%m-%dT%H:%M:%SZ)" $encrypted \
        "$(sha256sum etcd.db | cut -d ' ' -f 1)" >backup.json
    tar -cf .archive -- *
    sync .archive
    mv .archive "$1"
)

# keep_backups FOLDER COUNT
keep_backups() {
    make_backup "$1/scheduled-$(date -u +%Y%m%dT%H%M%SZ).tar"
    printf '%s\n' "$1"/scheduled-*.tar | head -n "-$2" | xargs -r -d '\n' rm
}
