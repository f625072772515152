# A patch leaves the other entries alone, so two workstations may add theirs at once.
kube create configmap "$name" >/dev/null 2>&1 || true
printf %s "$patch" | kube patch configmap "$name" --type merge --patch-file /dev/stdin
