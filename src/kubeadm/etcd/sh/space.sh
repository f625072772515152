# Making room in a database that has reached its quota. It needs `etcd_api` and `etcd_field`.

# While the alarm stands, the API server cannot record a compaction, and so makes none.
compact_history() {
    revision=$(etcd_field maintenance/status {} header.revision) || true
    [ -n "$revision" ] || fail "etcd does not tell its revision"
    # etcd refuses a revision that is compacted already, and kubectl shows only the status of that answer.
    said=$(etcd_api kv/compaction "{\"revision\": $revision, \"physical\": true}" 2>&1) ||
        case $said in *'(BadRequest)'*) ;; *) fail "$said" ;; esac
}

# Prints the ids of the members that have raised a NOSPACE alarm.
space_alarms() { etcd_field maintenance/alarm '{"action": "GET"}' 'alarms[?(@.alarm=="NOSPACE")].memberID'; }

# A snapshot keeps its alarms, so the only member of a restored etcd may refuse every write.
clear_restored_alarms() {
    alarms=$(space_alarms)
    [ -n "$alarms" ] || return 0
    compact_history
    etcd_api maintenance/defragment {} >/dev/null
    for id in $alarms; do
        etcd_api maintenance/alarm "{\"action\": \"DEACTIVATE\", \"memberID\": \"$id\", \"alarm\": \"NOSPACE\"}" >/dev/null
    done
}

# kubeadm init starts etcd, and then needs to write.
clear_alarms_during_init() {
    while systemctl -q is-active kprov-kubeadm; do
        if [ -n "$(seconds=5 space_alarms 2>/dev/null)" ]; then
            clear_restored_alarms
            break
        fi
        sleep 1
    done
}
