# An alarm that is cleared over a database which is still full comes back with the next write.
etcd_api maintenance/defragment {} >/dev/null
bytes=$(etcd_api maintenance/status {} | sed -n 's/.*"dbSize":"\([0-9]*\)".*/\1/p')
[ "$bytes" -lt "$quota" ] || fail "the database still has $bytes bytes, and its quota is $quota; raise cluster.etcd.args.quota-backend-bytes"
