#!/bin/sh
# Written by kprov, which replaces any edit.
# Usage: routes.sh apply|check|keep|remove
# Makes the tunnel, routes and firewall rules that the file `peers` calls for, checks them, or takes them away.
# `keep` puts back what a network manager, a link that bounced or a firewall's reload has removed.
set -eu
peers=${0%/*}/peers
# Marks these routes as kprov's, so that stale ones can be told from other people's.
protocol=211
device=kprov0
key=/var/lib/kprov/wireguard.key

# Prints the values of the lines of kind $1 whose first value is of the IP family $2, or of any.
lines() {
    while read -r kind first rest; do
        case $kind:${2:-any}:$first in
        "$1":4:*:*) ;;
        "$1":6:*:* | "$1":4:* | "$1":any:*) echo "$first${rest:+ $rest}" ;;
        esac
    done <"$peers"
}

# The two values that count in each line that `ip` or `bridge` prints.
pairs() { cut -d ' ' -f 1,3 | sort; }
# stale WANTED: the lines of the input that it lacks.
stale() { grep -vxF -e "${1:-none}" || true; }

routes_now() { ip "-$family" route show proto $protocol | pairs; }
neighbours_now() { ip "-$family" neighbour show dev $device nud permanent | pairs; }
endpoints_now() { bridge fdb show dev $device | grep ' dst ' | pairs; }

# link_has TEXT...
link_has() {
    link=$(ip -details link show $device 2>/dev/null) || return
    for text; do
        case $link in *"$text"*) ;; *) return 1 ;; esac
    done
}

# The device is tied to no interface, so it outlives one that goes down. udev leaves a MAC address that is given at birth.
apply_tunnel() {
    if [ -z "$tunnel" ] || ! link_has " local $source " " $mac "; then ip link delete $device 2>/dev/null || true; fi
    [ -n "$tunnel" ] || return 0
    link_has || ip link add $device address "$mac" type vxlan id $protocol local "$source" dstport 4789 nolearning
    ip link set $device mtu "$mtu" up
    wanted=$(lines endpoint)
    {
        endpoints_now | stale "$wanted" | sed "s/\(.*\) \(.*\)/fdb delete \1 dev $device dst \2/"
        echo "$wanted" | sed -n "s/\(.*\) \(.*\)/fdb replace \1 dev $device dst \2/p"
    } | bridge -batch -
}

check_tunnel() {
    if [ -z "$tunnel" ]; then ! link_has || exit 1; else
        link_has " local $source " " $mac " " mtu $mtu " ,UP
        [ "$(endpoints_now)" = "$(lines endpoint | sort)" ]
    fi
}

# The key reaches wg through a pipe: it shows in no process list, and AppArmor lets wg read few files.
apply_wireguard() {
    read -r private <$key
    link_has ' wireguard ' || { remove_tunnel && ip link add $device type wireguard; }
    {
        printf '[Interface]\nPrivateKey = %s\nListenPort = %s\n' "$private" "$port"
        lines key | while read -r public endpoint allowed; do
            printf '[Peer]\nPublicKey = %s\nEndpoint = %s\n' "$public" "$endpoint"
            for range in $allowed; do echo "AllowedIPs = $range"; done
        done
    } | wg syncconf $device /dev/stdin
    ip link set $device mtu "$mtu" up
}

each_range() {
    while read -r public ranges; do for range in $ranges; do echo "$public $range"; done; done | sort
}

check_wireguard() {
    link_has ' wireguard ' " mtu $mtu " ,UP
    [ "$(wg show $device public-key) $(wg show $device listen-port)" = "$(wg pubkey <$key) $port" ]
    [ "$(wg show $device allowed-ips | each_range)" = "$(lines key | cut -d ' ' -f 1,3- | each_range)" ]
}

# What pods send to another node's own address takes WireGuard too, by a table that only pods' packets look at.
detour() { ip "-$family" rule "$1" priority $protocol from "$pods" lookup $protocol; }
has_detour() { ip "-$family" rule show | grep -q "^$protocol:.from $pods lookup $protocol"; }
detours_now() { ip "-$family" route show table $protocol 2>/dev/null | cut -d ' ' -f 1 | sort; }

# A call to a Service that leaves before kube-proxy has its rules is tracked as it is, and hangs until it times out.
# Dropped here it leaves no trace, and its next try gets through. This only saves time, so a kernel may refuse it.
hold() { ip "-$family" rule "$1" priority 212 iif cni0 ${2:+to "$2"} blackhole 2>/dev/null || true; }

rules() {
    printf '*nat\n:KPROV-MASQUERADE - [0:0]\n'
    printf '%s\n' "$pods" "$nodes" | sed -n 's/..*/-A KPROV-MASQUERADE -d & -j RETURN/p'
    printf -- '-A KPROV-MASQUERADE -j MASQUERADE\nCOMMIT\n'
}

# The rules of FORWARD from the first that refuses every packet on, each after its number. Oracle Cloud's images have one.
unreached() {
    $iptables -w -S FORWARD | grep ^-A | grep -n '' |
        sed -En '/:-A FORWARD (-m comment --comment ("[^"]*"|[^ ]*) )?-j (REJECT|DROP)/,$p'
}
# forward ACTION SIDE [POSITION]
forward() { $iptables -w "$1" FORWARD ${3:+"$3"} "$2" "$pods" -j ACCEPT; }
is_forwarded() { forward -C "$1" 2>/dev/null && ! unreached | grep -qF -e "-A FORWARD $1 $pods -j ACCEPT"; }
masquerade() { $iptables -w -t nat "$1" POSTROUTING -s "$pods" -j KPROV-MASQUERADE; }

# The rules in shared chains come as late as they can, so that other people's go first.
add_hooks() {
    masquerade -C 2>/dev/null || masquerade -A
    for side in -s -d; do
        ! is_forwarded $side || continue
        forward -D $side 2>/dev/null || true
        position=$(unreached | sed 's/:.*//; q')
        if [ -n "$position" ]; then forward -I $side "$position"; else forward -A $side; fi
    done
}

# Whoever reaches the tunnel's port could send packets into the pod network. The tunnel listens in one IP family.
has_port() { [ -n "$(lines tunnel "$family")" ]; }
port_rules() {
    printf '*filter\n:KPROV-VXLAN - [0:0]\n'
    lines peer | sed 's/.*/-A KPROV-VXLAN -s & -j RETURN/'
    # Another tunnel on this port has peers of its own, and is told apart by its VNI.
    if ip -o -details link show type vxlan | grep -v ": $device:" | grep -q ' dstport 4789 '; then
        [ "$family" = 4 ] && vni='0>>22&0x3C@12' || vni=52
        echo "-A KPROV-VXLAN -m u32 ! --u32 $vni>>8=$protocol -j RETURN"
    fi
    printf -- '-A KPROV-VXLAN -j DROP\nCOMMIT\n'
}
port_hook() { $iptables -w "$1" INPUT -p udp --dport 4789 -j KPROV-VXLAN; }
open_port() { port_hook -D 2>/dev/null || true; }

apply_family() {
    {
        routes_now | stale "$routes" | sed "s/\(.*\) .*/route delete \1 proto $protocol/"
        if [ -n "$own" ]; then
            ip "-$family" -o address show dev $device scope global | sed 's/.* inet6* \([^ ]*\).*/\1/' | stale "$own" |
                sed "s/.*/address delete & dev $device/"
            echo "address replace $own dev $device$nodad"
        fi
        if [ -n "$tunnel" ]; then
            neighbours_now | stale "$neighbours" | sed "s/\(.*\) .*/neighbour delete \1 dev $device/"
            echo "$neighbours" | sed -n "s/\(.*\) \(.*\)/neighbour replace \1 lladdr \2 dev $device nud permanent/p"
        fi
        if [ -n "$wireguard" ]; then
            echo "$routes" | sed -n "s/\(.*\) .*/route replace \1 dev $device proto $protocol/p"
            detours_now | stale "$nodes" | sed "s/.*/route delete & table $protocol/"
            echo "$nodes" | sed -n "s/..*/route replace & dev $device table $protocol/p"
        else
            echo "$routes" | sed -n "s/\(.*\) \(.*\)/route replace \1 via \2 ${tunnel:+dev $device onlink} proto $protocol/p"
        fi
    } | ip "-$family" -batch -
    if [ -n "$wireguard" ]; then has_detour || detour add; else detour delete 2>/dev/null || true; fi
    if [ -z "$services" ]; then
        hold delete
    elif ! ip "-$family" rule show | grep -q '^212:'; then hold add "$services"; fi
    rules | "$iptables-restore" -w --noflush
    add_hooks
    has_port || { open_port && return; }
    port_rules | "$iptables-restore" -w --noflush
    port_hook -C 2>/dev/null || port_hook -I
}

# A line for each rule, with its address. iptables prints the rest of a rule in words of its own.
matched() { sed -En 's,/(32|128) , ,; s/^-A [^ ]* (-[sd] [^ ]*)?.*/rule \1/p'; }

check_family() {
    [ "$(routes_now)" = "$routes" ]
    [ -z "$own" ] || ip "-$family" -o address show dev $device | grep -qF " $own "
    [ -z "$tunnel" ] || [ "$(neighbours_now)" = "$neighbours" ]
    if [ -n "$wireguard" ]; then
        has_detour
        [ "$(detours_now)" = "$nodes" ]
    fi
    [ "$($iptables -w -t nat -S KPROV-MASQUERADE | matched)" = "$(rules | matched)" ]
    masquerade -C
    is_forwarded -s
    is_forwarded -d
    has_port || return 0
    [ "$($iptables -w -S KPROV-VXLAN | matched)" = "$(port_rules | matched)" ]
    port_hook -C
}

remove_tunnel() { ip link delete $device 2>/dev/null || true; }
remove_wireguard() { remove_tunnel; }

remove_family() {
    hold delete
    detour delete 2>/dev/null || true
    ip "-$family" route flush proto $protocol
    open_port
    for side in -s -d; do forward -D $side 2>/dev/null || true; done
}

while [ "$1" = keep ]; do
    # A try that fails, as while the link is down, is soon followed by the next.
    if sh "$0" check 2>/dev/null; then sleep 8; elif sh "$0" apply; then echo "set up the pod network" && sleep 8; else sleep 2; fi
done

tunnel=$(lines tunnel) wireguard=$(lines wireguard)
read -r source mac mtu <<END
$tunnel
END
if [ -n "$wireguard" ]; then
    port=${wireguard% *} mtu=${wireguard#* }
    "$1_wireguard"
else "$1_tunnel"; fi
for family in 4 6; do
    pods=$(lines pods $family)
    [ -n "$pods" ] || continue
    iptables=iptables nodad=
    [ $family = 4 ] || iptables=ip6tables nodad=' nodad'
    own=$(lines address $family) routes=$(lines route $family | sort) neighbours=$(lines neighbour $family | sort)
    nodes=$(lines node $family | sort) services=$(lines services $family)
    "$1_family"
done
