command -v modprobe >/dev/null || exit 0
for module do [ -d "/sys/module/$module" ] || modprobe -nq "$module" || echo "$module"; done
