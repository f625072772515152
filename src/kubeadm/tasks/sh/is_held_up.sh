# A rollout that is held up replaces no pod, so there is nothing to wait for. A node that is down holds up a DaemonSet,
# and the cordon of this upgrade may leave CoreDNS no node.
case $workload in
DaemonSet/*) ! kube get nodes --no-headers | grep -qwE 'NotReady|Unknown' || exit 0 ;;
*) ! kube get pods -l "k8s-app=$app" -o jsonpath='{.items[*].status.conditions[*].reason}' | grep -qw Unschedulable || exit 0 ;;
esac
# A watch spares a large cluster a list of its nodes every second.
kube rollout status --timeout=5s "$workload" >/dev/null 2>&1 || true
