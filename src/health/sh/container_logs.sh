# The kubelet names a container's log after its restart count.
stat -c '%W %Y %n' /var/log/pods/kube-system_etcd-*/etcd/*.log \
    /var/log/pods/kube-system_kube-*/kube-*/*.log 2>/dev/null || true
