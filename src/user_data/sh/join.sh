resolver=/etc/resolv.conf
! grep -sq '^nameserver 127.0.0.53' $resolver || resolver=/run/systemd/resolve/resolv.conf
mkdir -p "$patches"
grep -sq resolvConf "$patches"/* || echo "resolvConf: $resolver" >"$patches/kubeletconfiguration0+merge.yaml"
kubeadm join --config "$config"
