for name in zramswap zram-config dphys-swapfile swapspace systemd-swap; do
    for link in /etc/systemd/system/*.wants/"$name.service"; do [ ! -L "$link" ] || echo "$name"; done
done
