# The controller manager of a new cluster may not have made the pods' service account yet. Any other refusal is final.
said=$(printf %s "$list" | kube apply --server-side --validate=false -f - 2>&1) && exit 0
echo "$said"
case $said in *'serviceaccount "default" not found'*) exit 1 ;; *) exit 99 ;; esac
