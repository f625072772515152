# A backup, made on a control plane with the API server's own way to etcd. It needs store.sh.

api_server_has() { sed -n "s/^ *$1//p" /etc/kubernetes/manifests/kube-apiserver.yaml | head -n 1; }

ask_member() {
    etcdctl --endpoints "$member" --cacert "$(api_server_has '- --etcd-cafile=')" --dial-timeout 5s \
        --cert "$(api_server_has '- --etcd-certfile=')" --key "$(api_server_has '- --etcd-keyfile=')" "$@"
}

# save_snapshot FILE FOLDER: FOLDER is where the backup will be. The file's SHA-256 is left in .sha256.
save_snapshot() {
    # etcdctl would wait for a dead member as long as a snapshot may take. One with a quorum has the newest data.
    for check in health status; do
        for member in $(api_server_has '- --etcd-servers=' | tr , ' '); do
            ask_member --command-timeout 10s endpoint $check >&2 || continue
            bytes=$(ask_member --command-timeout 10s endpoint status -w fields | sed -n 's/^"DBSize" : //p')
            [ -n "$bytes" ] || continue
            # The snapshot and its archive are there together for a moment.
            check_room . $((bytes / 512))
            check_room "$2" $((bytes / 1024))
            ! ask_member --command-timeout 30m snapshot save "$1" >&2 || break 2
        done
    done
    sha256sum "$1" >.sha256 &
    summing=$!
    # etcd ends a snapshot with the SHA-256 of the rest.
    if [ "$(head -c -32 "$1" | sha256sum | cut -d ' ' -f 1)" != "$(tail -c 32 "$1" | od -An -v -tx1 | tr -d ' \n')" ]; then
        echo "no member of etcd gave a whole snapshot" >&2
        exit 1
    fi
    ! can_restore || etcdutl snapshot status "$1" >&2
    wait $summing
}

# Prints the cluster's UID as a member of backup.json, or nothing while the API is down.
describe_cluster() {
    server=$(api_server_has '- --advertise-address=')
    case $server in *:*) server="[$server]" ;; esac
    NO_PROXY='*' timeout 20 kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /dev/null \
        --server "https://$server:$(api_server_has '- --secure-port=')" get namespace kube-system \
        -o go-template='"cluster_uid": "{{.metadata.uid}}", ' 2>/dev/null || true
}

# A backup that was killed has left the cluster's keys in its folder. Every live one shares the lock.
clear_leftovers() {
    exec 6>/run/kprov-backup.lock
    if flock -n 6; then
        rm -rf /var/backups/kprov/.backup.* /var/lib/kprov/staging/.backup.*
        find /var/lib/kprov/staging -maxdepth 1 -name 'backup-*.tar' -mmin +60 -delete 2>/dev/null || true
    fi
    flock -s 6
}

# make_backup FILE: with $recipients, nothing plain reaches the folder of FILE.
make_backup() (
    umask 077
    check_can_encrypt
    [ -z "$recipients" ] && scratch=${1%/*} || scratch=/var/lib/kprov/staging
    mkdir -p "${1%/*}" "$scratch"
    clear_leftovers
    work=$(mktemp -d "$scratch/.backup.XXXXXX")
    draft=${1%/*}/${work##*/}.part
    trap 'rm -rf "$work" "$draft"' EXIT
    trap 'exit 1' HUP INT TERM
    cd "$work" || exit
    image=$(sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml 2>/dev/null | head -n 1)
    image=${image:-$(ctr -n k8s.io images ls -q 2>/dev/null | grep /etcd: | sort -V | tail -n 1)}
    with_etcd_tools "$image" save_snapshot etcd.db "${1%/*}"
    cp -rL /etc/kubernetes/pki pki
    key=/etc/kubernetes/kprov/apiserver/encryption.yaml
    [ ! -e $key ] || cp $key .
    encrypted=false
    [ "$(api_server_has '- --encryption-provider-config=')" != $key ] || encrypted=true
    for component in apiserver controller-manager scheduler; do
        for file in /etc/kubernetes/kprov/"$component"/*; do
            [ ! -f "$file" ] || [ "$file" = $key ] || install -D -m 600 "$file" "files/$component/${file##*/}"
        done
    done
    # The history is no reason to go without a backup.
    cp -rL /var/lib/kprov/history . 2>/dev/null || true
    pack_api_files >api-files.tar
    checksums=$(find . -type f ! -name etcd.db ! -name .sha256 -printf '%P\0' | xargs -0 sha256sum)
    echo "$checksums" >SHA256SUMS
    printf '{"format": 1, %s"has_checksums": true, "cluster": "%s", "kubernetes": "%s", "created": "%s", "encrypted": %s, "etcd_sha256": "%s"}\n' \
        "$(describe_cluster)" "$(cat /var/lib/kprov/cluster)" "$(api_server_has 'image: .*:v')" "$(date -u +%Y-%m-%dT%H:%M:%SZ)" $encrypted \
        "$(cut -d ' ' -f 1 .sha256)" >backup.json
    tar -cf .archive -- *
    rm etcd.db
    if [ -n "$recipients" ]; then
        echo encrypt >"${step:-/dev/null}"
        encrypt <.archive >"$draft"
    else
        mv .archive "$draft"
    fi
    sync "$draft"
    # An earlier backup of this name may be the last of an older version.
    [ ! -e "$1" ] || mv "$1" "${1%.tar*}.$(date -u -r "$1" +%Y%m%dT%H%M%SZ).tar${recipients:+.age}"
    mv "$draft" "$1"
)

# keep_backups FOLDER COUNT, with $recipients and $copy_command, which may be empty. The file $step tells how far it got.
keep_backups() {
    new=$1/scheduled-$(date -u +%Y%m%dT%H%M%SZ).tar${recipients:+.age}
    echo snapshot >"$step"
    make_backup "$new"
    find "$1/" -maxdepth 1 -name 'scheduled-*.tar' -o -name 'scheduled-*.tar.age' | LC_ALL=C sort | head -n "-$2" | xargs -r -d '\n' rm
    if [ -n "$copy_command" ]; then
        echo copy >"$step"
        # The timer would wait for a copy that hangs, and make no more backups.
        HOME=${HOME:-/root} timeout --verbose -k 30 1h sh -ec "$copy_command" copy_command "$new" </dev/null
    fi
    echo encrypt >"$step"
    tidy_backups
    rm "$step"
}
