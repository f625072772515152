# patiently COMMAND...: a pull may take as long as data arrives. One that fails is tried again, unless it is refused.

kib_received() { awk -F '[: ]+' 'NR > 2 && $2 != "lo" { sum += $3 } END { printf "%d", sum / 1024 }' /proc/net/dev; }

# Ends the process $1 once the host has received next to nothing for five minutes.
end_if_stalled() {
    before=$(kib_received) seconds=0
    while sleep 1 && kill -0 "$1"; do
        [ $((seconds += 1)) = 300 ] || continue
        now=$(kib_received)
        [ $((now - before)) -gt 512 ] || kill "$1"
        before=$now seconds=0
    done
}

patiently() {
    for pause in 1 2 4 8 16 ''; do
        said=$(
            "$@" 2>&1 >/dev/null &
            pull=$!
            # Without `exec`, dash keeps a copy of the pipe open, and each pull would wait for its watcher.
            (exec >/dev/null 2>&1 && end_if_stalled $pull) &
            wait $pull
        ) && return
        said=${said:-no data arrived for five minutes}
        [ -n "$pause" ] || fail "$said"
        ! echo "$said" | tail -n 3 | grep -qiE "$refusals" || fail "$said"
        sleep "$pause"
    done
}
