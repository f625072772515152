# shellcheck shell=bash
# Pid files that hold a start time too, so that a stale one never names a stranger.

# identify PID|self: sets `identity` to "PID START_TIME". Fails for a process that has ended.
identify() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
    read -ra fields <<<"${stat##*) }"
    identity="${stat%% *} ${fields[19]}"
    [ "${fields[0]}" != Z ]
}

# remember_self FILE: the pid is the one that /proc shows, also from a new pid namespace.
remember_self() {
    identify self
    echo "$identity" >"$1"
}

# recall FILE: sets `pid`, if that process still runs.
recall() {
    local started
    [ -s "$1" ] && read -r pid started <"$1" && identify "$pid" && [ "$identity" = "$pid $started" ]
}

# end FILE: kills the process and waits. The init of a pid namespace is the last in it to go.
end() {
    if recall "$1"; then kill -KILL "$pid"; fi
    while recall "$1"; do sleep 0.02; done
    rm -f "$1"
}
