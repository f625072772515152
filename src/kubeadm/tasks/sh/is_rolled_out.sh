# kube-proxy has no probe, so a pod counts as available even if it is about to exit.
rolled_out() { kube rollout status --watch=false "$workload" | grep successfully || fail "$workload is not rolled out"; }
rolled_out; sleep 3; rolled_out
