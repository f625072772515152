# The processes of the control plane's static pods. It needs `listens`.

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

# api_server_listens PID
api_server_listens() {
    port=$(tr '\0' '\n' <"/proc/$1/cmdline" | sed -n 's/^--secure-port=//p' | tail -n 1)
    listens "${port:-6443}"
}

# end_closed_api_server PID: once it has closed its port it only waits for watches, which never end, and the kubelet
# would start the next one only after the grace period. One that is set to drain its watches is left to do so.
end_closed_api_server() {
    grep -sq . "/proc/$1/cmdline" && ! api_server_listens "$1" || return 0
    ! grep -qz '^--shutdown-watch-termination-grace-period=' "/proc/$1/cmdline" || return 0
    sleep 0.5
    end_process "$1" 0
}
