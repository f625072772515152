# shellcheck shell=sh disable=SC2030,SC2031
# etcd's own programs, from the image that the cluster runs, so that they are always of its version.

# with_etcd_tools IMAGE COMMAND...: COMMAND can call etcdctl and etcdutl. With an empty IMAGE they are the host's.
with_etcd_tools() (
    # A host with etcd's service or with CRI-O has them installed, and so has one whose image cannot restore.
    if [ -z "$1" ] || [ -e /etc/etcd.env ] || [ -e /var/lib/kprov/installed/etcd ] || ! command -v ctr >/dev/null; then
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

# The image of etcd 3.6.4 has no etcdutl, and its etcdctl only saves.
can_restore() { etcdutl snapshot restore --help 2>/dev/null | grep -qF -e --skip-hash-check; }

# unpack_snapshot STAGED DATA_DIR NAME PEER_URL: makes DATA_DIR/restoring the only member of a new etcd.
unpack_snapshot() {
    staged=$1 data=$2
    # A token of its own keeps the members of the old cluster from talking to this one.
    set -- --name "$3" --initial-cluster "$3=$4" --initial-advertise-peer-urls "$4" --initial-cluster-token "kprov-$(date +%s)"
    # A member's own file carries no checksum.
    [ ! -e "$staged/from-member" ] || set -- "$@" --skip-hash-check
    # Without this, controllers would trust caches that are newer than the data.
    case $(etcdutl snapshot restore --help) in *--bump-revision*) set -- "$@" --bump-revision 1000000000 --mark-compacted ;; esac
    (umask 077 && mkdir -p "$data")
    rm -rf "$data/restoring"
    etcdutl snapshot restore "$staged/etcd.db" --data-dir "$data/restoring" "$@"
    [ -s "$data/restoring/member/snap/db" ] || fail "etcd's tool restored nothing"
}

# try_snapshot, with the arguments of unpack_snapshot: proves the tool, the snapshot and the room, and leaves nothing.
try_snapshot() {
    can_restore || fail "no etcdutl or etcdctl on this host can restore a snapshot"
    [ -e "$1/etcd.db" ] || return 0
    unpack_snapshot "$@"
    rm -rf "$2/restoring"
}

# restore_snapshot, with the arguments of unpack_snapshot. It needs dismantle.sh.
restore_snapshot() {
    await_earlier_run
    unpack_snapshot "$@"
    keep_etcd_data "$2" "/var/backups/kprov/replaced-$(date -u +%Y%m%dT%H%M%SZ)"
    sync -f "$2"
    mv "$2/restoring/member" "$2"
    rmdir "$2/restoring"
}
