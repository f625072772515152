# has_manager NAME: whether that service runs or, for systemd-proxy, whether systemd gives every service a proxy.
has_manager() {
    case $1 in
    systemd-proxy) systemctl show-environment | grep -qiE '^https?_proxy=.' ;;
    systemd-networkd) [ -e /run/systemd/netif/state ] && systemctl -q is-active "$1" ;;
    *) [ -d "/etc/$1" ] && systemctl -q is-active "$1" ;;
    esac
}
