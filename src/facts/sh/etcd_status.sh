# Prints the member's status. It exits with 111 if nothing listened on port 2379 before or after a question that failed.
listens() { grep -qsE '^ *[0-9]+: [0-9A-F]+:094B [0-9A-F:]+ 0A ' /proc/net/tcp /proc/net/tcp6; }
listens && failure=1 || failure=111
etcd_api maintenance/status '{}' && exit
listens || exit 111
exit "$failure"
