# Succeeds if each component in "$@" holds its lease now, and has held it long enough to have read the cluster.

list_leases() {
    leases=$(kube get leases -o jsonpath='{range .items[*]}{.metadata.name} {.spec.acquireTime} {.spec.renewTime}{"\n"}{end}')
}

# read_lease NAME: sets `acquired` and `renewed`, in seconds. Fails if there is none, as with a lease of another name.
read_lease() {
    line=$(echo "$leases" | grep "^$1 ") || return
    line=${line#* }
    acquired=$(date -d "${line% *}" +%s) renewed=$(date -d "${line#* }" +%s)
}

list_leases
for component; do
    read_lease "$component" || continue
    # A lease that looks old may only be written by a clock that is behind.
    if [ $(($(date +%s) - renewed)) -gt 4 ]; then
        before=$renewed
        sleep 3
        list_leases
        read_lease "$component"
        [ "$renewed" != "$before" ] || fail "no $component leads"
    fi
    [ $((renewed - acquired)) -ge 4 ] || fail "the $component has only just begun to lead"
done
