# As at a boot: a kubelet that finds nothing listening starts all its static pods at once.
trap 'systemctl reset-failed kubelet 2>/dev/null || true; systemctl start kubelet' EXIT
systemctl stop kubelet
for pod; do
    pid=$(process "$pod")
    [ -z "$pid" ] || end_process "$pid" 5
done
