for name; do
    mv "$stage/$name.key" "$pki/$name.key"
    mv "$stage/$name.crt" "$pki/$name.crt"
done
rm -rf "$stage"
