# Writes every Secret again, several at a time. It needs `kube`.
# An empty patch has the API server store one anew if its key is stale. `kubectl replace` would also copy the data into
# the annotation of `kubectl apply`, whose next run then deletes what others have added.

lanes=4
names=$(kube get secrets --all-namespaces --no-headers)

# rewrite LANE
rewrite() {
    stubs=$(printf '%s\n' "$names" | awk -v lane="$1" -v lanes=$lanes 'NF && NR % lanes == lane {
        printf "{\"apiVersion\": \"v1\", \"kind\": \"Secret\", \"metadata\": {\"namespace\": \"%s\", \"name\": \"%s\"}}\n", $1, $2 }')
    [ -n "$stubs" ] || return 0
    errors=$(printf %s "$stubs" | kube patch --namespace '' --type merge -p {} -f - 2>&1 >/dev/null) && return
    [ -n "$errors" ] || fail "kubectl failed, and did not say why"
    # A Secret that has gone since the listing needs nothing.
    others=$(echo "$errors" | grep -Ev '^Error from server \(NotFound\): |^Warning: ' | head -n 3)
    [ -z "$others" ] || fail "$others"
}

running='' status=0
for lane in $(seq 0 $((lanes - 1))); do
    rewrite "$lane" &
    running="$running $!"
done
for lane in $running; do wait "$lane" || status=1; done
exit $status
