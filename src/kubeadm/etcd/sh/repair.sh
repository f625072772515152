# Starts a member of etcd afresh, as one that joins. It needs dismantle.sh.

manifest=/etc/kubernetes/manifests/etcd.yaml
parked=/etc/kubernetes/manifests/.etcd.yaml.repair

stop_member() {
    "$is_pod" || { systemctl stop etcd; return; }
    [ ! -e $manifest ] || mv $manifest $parked
    pid=$(process etcd)
    [ -z "$pid" ] || end_process "$pid" 15
}

# set_data_aside BACKUPS
set_data_aside() {
    stop_member
    keep_etcd_data "$etcd_data" "$1/replaced-$(date -u +%Y%m%dT%H%M%SZ)"
}

# The member keeps its own settings and version. $members is its --initial-cluster.
configure_member() {
    if ! "$is_pod"; then
        settings=$(
            grep -vE '^ETCD_(NAME|INITIAL_(ADVERTISE_PEER_URLS|CLUSTER|CLUSTER_STATE))=' /etc/etcd.env
            printf 'ETCD_%s\n' "NAME=$name" "INITIAL_ADVERTISE_PEER_URLS=$peer_url" "INITIAL_CLUSTER=$members" INITIAL_CLUSTER_STATE=existing
        )
        put_file /etc/etcd.env 600 "$(printf '%s\n' "$settings" | base64)"
    elif grep -sq '^ *- --initial-cluster=' $parked; then
        put_file $manifest 600 "$(while IFS= read -r line; do
            case $line in
            *'- --initial-cluster-state='*) ;;
            *'- --initial-cluster='*) printf '%s- --initial-cluster%s\n' "${line%%-*}" "=$members" "${line%%-*}" -state=existing ;;
            *) printf '%s\n' "$line" ;;
            esac
        done <$parked | base64)"
    else
        generate_manifest
    fi
}

# forget_repair NOTE
forget_repair() { rm -f $parked "$1"; }
