# Tells the processes of the static pod $pod apart. $note lists what was there before its manifest changed.

logs() { ls -td /var/log/pods/kube-system_"$pod"-*/"$pod"/*.log 2>/dev/null || true; }

# show_log LINES
show_log() {
    # The newest log is empty while its container starts.
    logs | head -n 2 | tac | xargs -r -d '\n' tail -q -n "$1" | sed 's/^[^ ]* std[a-z]* [FP] //'
}

# is_failing POD: it does not run, or has started more than once within the last minutes.
is_failing() {
    [ -z "$(process "$1")" ] ||
        find /var/log/pods/kube-system_"$1"-*/"$1" -name '*.log' -mmin -10 -printf '%h\n' 2>/dev/null | sort | uniq -d | grep -q .
}

is_to_blame() {
    is_failing "$pod" || { [ "$pod" = kube-apiserver ] && ! is_failing kube-scheduler && ! is_failing kube-controller-manager; }
}

note_old_process() {
    mkdir -p "${note%/*}"
    # A note of a run that was cut off still names the process that has to go.
    old=$(grep -s '^old ' "$note") || old="old $(process "$pod")"
    { echo "$old"; logs; } >"$note"
}

# Gives up at the third start since the note was made.
count_starts() {
    started=$(logs | grep -vxFf "$note" | sed 's/^/start /')
    [ -z "$started" ] || echo "$started" >>"$note"
    if [ "$(grep '^start ' "$note" | sort -u | wc -l)" -ge 3 ]; then
        echo "$pod keeps exiting" >&2
        exit 99
    fi
}

# is_new_process ARGUMENT...
is_new_process() {
    count_starts
    pid=$(process "$pod")
    [ -n "$pid" ] || fail "$pod is not running"
    if grep -qxF "old $pid" "$note"; then
        [ "$pod" != kube-apiserver ] || end_closed_api_server "$pid"
        fail "the kubelet has not replaced $pod"
    fi
    for argument; do
        grep -qzxF -e "$argument" "/proc/$pid/cmdline" || fail "$pod runs without $argument"
    done
}

note_replaced() {
    echo "$manifest_sum $(process "$pod")" >"/run/kprov-replaced.$pod"
    rm -f "$note"
}

note_rejected_process() {
    pid=$(process "$pod")
    # Its own restart may have succeeded before another pod's failed.
    ! grep -sqxF "$manifest_sum $pid" "/run/kprov-replaced.$pod" || touch "$note"
    [ ! -e "$note" ] || grep -qxF "old $pid" "$note" || echo "rejected $pid" >>"$note"
}

# is_restored REJECTED_ARGUMENT...
is_restored() {
    pid=$(process "$pod")
    [ -n "$pid" ] || fail "$pod is not running"
    ! grep -sqxF "rejected $pid" "$note" || fail "the kubelet has not replaced $pod"
    for argument; do
        ! grep -qzxF -e "$argument" "/proc/$pid/cmdline" || fail "$pod still runs with $argument"
    done
}
