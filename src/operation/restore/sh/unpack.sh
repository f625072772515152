umask 077; rm -rf "${draft%-*}"-*; mkdir -p "$draft"
cd "$draft" || exit
tar -x --no-same-owner
grep -qF "$(sha256sum etcd.db | cut -d ' ' -f 1)" backup.json
[ ! -e SHA256SUMS ] || sha256sum -c --quiet SHA256SUMS
echo "$id" >id
