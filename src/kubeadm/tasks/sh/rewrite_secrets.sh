# Writes every Secret again. It needs `kube`.

secrets=$(kube get secrets --all-namespaces -o json)
case $secrets in *'"Secret"'*) ;; *) exit 0 ;; esac
errors=$(printf %s "$secrets" | kube replace --namespace '' --validate=false -f - 2>&1 >/dev/null) && exit
[ -n "$errors" ] || fail "kubectl failed, and did not say why"
# A Secret that has changed since the listing was written by that change, and one that has gone needs nothing.
others=$(echo "$errors" | grep -Ev '^Error from server \((Conflict|NotFound)\): |^Warning: ' | head -n 10)
[ -z "$others" ] || fail "$others"
