# shellcheck shell=sh disable=SC2154,SC2086
# `list` prints each rule of $firewall as "running RULE" and "saved RULE". `edit add|remove RULE...` changes both.
set -f

case $firewall in
firewalld)
    open_zone=$(firewall-cmd --get-zone-of-interface="$interface" 2>/dev/null) || open_zone=$(firewall-cmd --get-default-zone)
    list() {
        for kind in running saved; do
            [ $kind = saved ] && flag=--permanent || flag=
            sources=$(firewall-cmd $flag --zone=trusted --list-sources)
            ports=$(firewall-cmd $flag --zone="$open_zone" --list-ports)
            for source in $sources; do echo "$kind source=$source"; done
            for port in $ports; do echo "$kind port=$port"; done
        done
    }
    # A reload would drop the rules that others have only in the running firewall.
    edit() {
        verb=$1 sources='' ports=''
        shift
        for rule; do
            case $rule in source=*) sources="$sources --$verb-$rule" ;; *) ports="$ports --$verb-$rule" ;; esac
        done
        for flag in --permanent ''; do
            [ -z "$sources" ] || firewall-cmd $flag --zone=trusted $sources
            [ -z "$ports" ] || firewall-cmd $flag --zone="$open_zone" $ports
        done
    }
    ;;
ufw)
    list() {
        added=$(ufw show added)
        echo "$added" | sed -n "s/ comment '.*//; s/^ufw \(.*\)/running \1\nsaved \1/p"
    }
    edit() {
        verb=$1
        shift
        for rule; do
            case $verb:$rule in
            add:*) ufw $rule comment kprov ;;
            remove:route*) ufw route delete ${rule#route} ;;
            *) ufw delete $rule ;;
            esac
        done
    }
    ;;
esac
