# The processes of the control plane's static pods.

# process NAME: a workload may run a program of the same name, but not in the host's network.
process() {
    grep -slxF "$(printf %.15s "$1")" /proc/[0-9]*/comm | while IFS=/ read -r _ _ pid _; do
        [ "$(readlink "/proc/$pid/ns/net")" != "$(readlink /proc/self/ns/net)" ] || echo "$pid"
    done | head -n 1
}

# end_process PID GRACE_SECONDS
end_process() {
    kill "$1" 2>/dev/null || return 0
    tenths=0
    while grep -sq . "/proc/$1/cmdline" && [ $tenths -lt $((($2 + 30) * 10)) ]; do
        [ $tenths != $(($2 * 10)) ] || kill -9 "$1" 2>/dev/null || true
        sleep 0.1
        tenths=$((tenths + 1))
    done
}
