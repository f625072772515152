# etcd's data changes to the new minor's form only once every member runs it, so until then a member can go back.
mkdir -p "$kept"; cp -p "$program" "$kept/etcd"; rm -f "$kept/record"
[ ! -e "$record" ] || cp -p "$record" "$kept/record"
