# What etcd and the runtime keep is left out, so that nobody is led to delete it.
timeout 10 find "$mount" -xdev \( -path '*/member/wal' -o -path '*/member/snap' \
    -o -path '/var/lib/container*' -o -path '/usr' \) -prune -o -type f -size +1M -printf '%s %p\n' 2>/dev/null | sort -rn | head -n 3
