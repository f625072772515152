# Holds the host's lock for as long as heartbeats arrive on its input.
set -e
umask 077
mkdir -p /var/lib/kprov
cd /var/lib/kprov
exec 9>>lock
# The wait outlasts another run's brief look at the lock.
flock -w 1 9 || { printf 'held %s\n' "$(cat lock)"; exit; }
[ "$(cat lock)" = "$last_seen" ] || { printf 'overtaken %s\n' "$(cat lock)"; exit; }
printf '%s\n' "$holder" >lock
record() {
    [ "$(cat "$1" 2>/dev/null)" != "$2" ] || return 0
    printf '%s\n' "$2" >".$1"
    sync ".$1"
    mv ".$1" "$1"
}
[ "$is_foreign" = false ] || record adopting "$cluster"
migrate
record format "$format"
record cluster "$cluster"
[ -z "$uid" ] || [ -e cluster-uid ] || record cluster-uid "$uid"
echo locked
while [ -n "$(timeout 60 head -c 1)" ]; do :; done
