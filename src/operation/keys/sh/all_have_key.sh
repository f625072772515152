# The first 48 characters of a value's base64 hold the name of its key.
stored=$(etcd_api kv/range "$range")
all=$(printf %s "$stored" | grep -o '"value":"' | wc -l)
new=$(printf %s "$stored" | grep -o '"value":"[^"]\{48\}' | cut -c 10- | base64 -d | grep -aoF "k8s:enc:secretbox:v1:$key:" | wc -l)
[ "$new" = "$all" ] || fail "only $new of the $all Secrets in etcd have the key $key"
