umask 077; rm -rf "${draft%-*}"-*; mkdir -p "$draft"
cd "$draft" || exit
tar -x --no-same-owner
echo "$etcd_sha256  etcd.db" | sha256sum -c --quiet
[ ! -e SHA256SUMS ] || sha256sum -c --quiet SHA256SUMS
echo "$id" >id
