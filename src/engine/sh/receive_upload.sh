cat >"$part"
[ "$(stat -c %s "$part")" = "$size" ] || { echo "only a part of the file arrived" >&2; exit 1; }
