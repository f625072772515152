systemctl stop etcd 2>/dev/null || true
keep_etcd_data "$etcd_data" "$(mktemp -u "$state/failed-attempt-etcd.XXX")"
