#!/bin/sh
# Written by kprov, which replaces any edit.
# Usage: routes.sh apply|check|remove
# Makes the routes and firewall rules that the file `peers` calls for, checks them, or takes them away.
set -eu
peers=${0%/*}/peers
# Marks these routes as kprov's, so that stale ones can be told from other people's.
protocol=211

# Prints the values of the lines of kind $1 that are of this IP family.
lines() {
    while read -r kind value; do
        case $kind:$family:$value in
        "$1":6:*:*) echo "$value" ;;
        "$1":4:*:*) ;;
        "$1":4:*) echo "$value" ;;
        esac
    done <"$peers"
}

routes_now() { ip "-$family" route show proto $protocol | cut -d ' ' -f 1,3 | sort; }

rules() {
    printf '*nat\n:KPROV-MASQUERADE - [0:0]\n'
    { echo "$pods"; lines node; } | sed 's/.*/-A KPROV-MASQUERADE -d & -j RETURN/'
    printf -- '-A KPROV-MASQUERADE -j MASQUERADE\nCOMMIT\n'
}

# Runs the iptables action $1 on each of the rules in shared chains that is missing.
hooks() {
    for rule in "nat POSTROUTING -s $pods -j KPROV-MASQUERADE" "filter FORWARD -s $pods -j ACCEPT" \
        "filter FORWARD -d $pods -j ACCEPT"; do
        # shellcheck disable=SC2086
        $iptables -w -t ${rule%% *} -C ${rule#* } 2>/dev/null || $iptables -w -t ${rule%% *} "$1" ${rule#* }
    done
}

for family in 4 6; do
    pods=$(lines pods)
    [ -n "$pods" ] || continue
    iptables=iptables
    [ $family = 4 ] || iptables=ip6tables
    wanted=$(lines route | sort)
    if [ "$1" = apply ]; then
        {
            routes_now | grep -vxF -e "${wanted:-none}" | sed 's/\(.*\) .*/route delete \1/'
            echo "$wanted" | sed -n "s/\(.*\) \(.*\)/route replace \1 via \2 proto $protocol/p"
        } | ip "-$family" -batch -
        rules | $iptables-restore -w --noflush
        hooks -A
    elif [ "$1" = remove ]; then
        ip "-$family" route flush proto $protocol
        for side in -s -d; do $iptables -w -D FORWARD $side "$pods" -j ACCEPT 2>/dev/null || true; done
    else
        [ "$(routes_now)" = "$wanted" ]
        [ "$($iptables -w -t nat -S KPROV-MASQUERADE | grep -c ^-A)" = "$(rules | grep -c ^-A)" ]
        hooks -C
    fi
done
