cp -p "$kept/etcd" "$program.kprov"; mv -f "$program.kprov" "$program"; rm -f "$record"
[ ! -e "$kept/record" ] || cp -p "$kept/record" "$record"
