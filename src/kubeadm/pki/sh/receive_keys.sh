# A key that is overwritten may be the last copy of itself.
umask 077
aside=$backups/replaced-$(date -u +%Y%m%dT%H%M%SZ)/pki draft=$(mktemp -d)
trap 'rm -rf "$draft"' EXIT
printf %s "$relayed" | base64 -d | tar -x -C "$draft"
for file; do
    if [ -s "$pki$file" ] && ! cmp -s "$pki$file" "$draft/$file"; then install -D -m 600 "$pki$file" "$aside/$file"; fi
    (umask 022; mkdir -p "$(dirname "$pki$file")")
    install -m "$(stat -c %a "$draft/$file")" "$draft/$file" "$pki$file.kprov"
    mv -f "$pki$file.kprov" "$pki$file"
done
