# etcd keeps its keys in the clear. A database that has only just been made is small.
db=$folder/member/snap/db
if [ ! -s "$db" ]; then echo none
elif [ "$(stat -c %s "$db")" -gt 50000000 ] || grep -qazF /configmaps/kube-system/kubeadm-config "$db"; then echo cluster
elif [ $? = 1 ]; then echo empty; fi
