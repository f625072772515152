uuid=$(nmcli -g DEVICE,UUID connection show --active | while IFS=: read -r device uuid; do
    [ "$device" != "$interface" ] || echo "$uuid"
done)
nmcli -t -e no -f connection.uuid,ipv4.method,ipv4.dns,ipv4.dns-search,ipv4.dns-options,ipv6.dns connection show "$uuid"
nmcli -t -e no -f DHCP4 device show "$interface"
