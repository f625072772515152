# Removes what would keep an adopted host from being blank: services that kprov did not install,
# and kubespray's settings that point the host's resolver at the cluster's DNS, which is at $dns_addresses.

systemctl -q disable kubelet 2>/dev/null || true
rm -rf /etc/ssl/etcd /etc/kubernetes/kubelet.env /etc/kubernetes/kubelet-config.yaml /etc/kubernetes/kubeadm-*
[ ! -e "$state/had-nginx-proxy" ] || rm -f /etc/nginx/nginx.conf "$state/originals/etc/nginx/nginx.conf"

for address in $dns_addresses; do
    for file in /etc/systemd/resolved.conf.d/kubespray.conf /etc/NetworkManager/conf.d/dns.conf \
        /etc/dhcp/dhclient.d/zdnsupdate.sh /etc/dhcp/dhclient-exit-hooks.d/zdnsupdate; do
        grep -sqwF "$address" $file || continue
        rm $file
        case $file in
        /etc/systemd/*) systemctl try-restart systemd-resolved ;;
        /etc/NetworkManager/*) systemctl reload NetworkManager || true ;;
        esac
    done
    if [ ! -L /etc/resolv.conf ] && grep -sqxF "nameserver $address" /etc/resolv.conf; then
        put_file /etc/resolv.conf 644 "$(grep -vxF "nameserver $address" /etc/resolv.conf | base64)"
    fi
done
for file in /etc/dhclient.conf /etc/dhcp/dhclient.conf; do
    [ ! -e $file ] || sed -i '/^# Ansible entries BEGIN/,/^# Ansible entries END/d' $file
done
