# Prints the member's status. It exits with 111 if nothing listened on port 2379 before or after a question that failed.
listens 2379 && failure=1 || failure=111
etcd_api maintenance/status '{}' && exit
listens 2379 || exit 111
exit "$failure"
