# A Secret is deleted with its service account.
for secret; do
    state=$(kube get secret --ignore-not-found -n "${secret%/*}" "${secret#*/}" -o go-template='{{if not .data.token}}empty{{end}}')
    [ -z "$state" ] || fail "the Secret $secret has no new token"
done
