# listens PORT
listens() { grep -qs "$(printf ':%04X [0-9A-F:]* 0A ' "$1")" /proc/net/tcp /proc/net/tcp6; }
