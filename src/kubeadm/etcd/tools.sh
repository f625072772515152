# shellcheck shell=sh disable=SC2030,SC2031
# etcd's own programs, from the image that the cluster runs, so that they are always of its version.

# with_etcd_tools IMAGE COMMAND...: COMMAND can call etcdctl and etcdutl.
with_etcd_tools() (
    # A host with etcd's service or with CRI-O has them installed.
    if [ -e /etc/etcd.env ] || [ -e /var/lib/kprov/installed/etcd ] || ! command -v ctr >/dev/null; then
        tools=
        shift
        "$@"
        exit
    fi
    tools=$(mktemp -d /run/kprov-etcd.XXXXXX)
    trap 'ctr -n k8s.io images unmount --rm "$tools" >/dev/null 2>&1; rmdir "$tools"' EXIT
    ctr -n k8s.io images mount "$1" "$tools" >/dev/null
    shift
    "$@"
)

etcdctl() { NO_PROXY='*' "$tools/usr/local/bin/etcdctl" "$@"; }

# Older images have its commands in etcdctl.
etcdutl() {
    if [ -e "$tools/usr/local/bin/etcdutl" ]; then "$tools/usr/local/bin/etcdutl" "$@"; else etcdctl "$@"; fi
}

# restore_seed NAME PEER_URL: makes /var/lib/etcd the only member of a new etcd with the seed's data.
restore_seed() {
    set -- --name "$1" --initial-cluster "$1=$2" --initial-advertise-peer-urls "$2"
    # A member's own file carries no checksum.
    [ ! -e /var/lib/kprov/seed/from-member ] || set -- "$@" --skip-hash-check
    # Without this, controllers would trust caches that are newer than the data.
    case $(etcdutl snapshot restore --help) in *--bump-revision*) set -- "$@" --bump-revision 1000000000 --mark-compacted ;; esac
    (umask 077 && mkdir -p /var/lib/etcd)
    rm -rf /var/lib/etcd/restoring /var/lib/etcd/member
    etcdutl snapshot restore /var/lib/kprov/seed/etcd.db --data-dir /var/lib/etcd/restoring "$@"
    mv /var/lib/etcd/restoring/member /var/lib/etcd
    rmdir /var/lib/etcd/restoring
}
