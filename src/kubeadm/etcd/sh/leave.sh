# Takes etcd's service off a host whose member has been removed. It needs dismantle.sh.

unit=/etc/systemd/system/etcd.service
# A run that was cut off may have removed the unit.
systemctl -q disable --now etcd || ! systemctl -q is-active etcd || fail "etcd does not stop"
refuse_mounts_below "$etcd_data"
delete_etcd_data "$etcd_data"
# A control plane needs the CA for its API server's certificate, and for backups.
if "$is_control_plane"; then
    (cd /etc/kubernetes/pki/etcd && rm -f server.* peer.* healthcheck-client.*)
else
    rm -rf /etc/kubernetes/pki/etcd
fi
! grep -sqxF $unit "$state/owned" || rm -f $unit
rm -f $unit.d/kprov-mounts.conf
systemctl daemon-reload
rm -f "$state/pending/etcd" "$state/pending/etcd-repair" /etc/etcd.env
