grep -sl '^nginx: master' /proc/[0-9]*/cmdline | cut -d / -f 3 | while read -r pid; do
    [ "$(readlink "/proc/$pid/ns/net")" != "$(readlink /proc/self/ns/net)" ] || kill -HUP "$pid"
done
