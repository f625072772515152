exec >/dev/termination-log 2>&1
reach() {
    [ -n "$2" ] || return
    # A name server that does not answer makes each try long.
    give_up=$(($(date +%s) + 45))
    for _ in $(seq 20); do
        said=$(wget -q -T 3 -O /dev/null "http://$2/$3" 2>&1) && said=ok && break
        [ "$(date +%s)" -lt $give_up ] || break
        sleep 1
    done
    # shellcheck disable=SC2086 # the report has one line for each answer
    echo "$1" $said
    [ "$said" = ok ]
}
reach pod "$POD" small && reach large "$POD" large
reach service "$SERVICE" small
grep ^search /etc/resolv.conf || true
