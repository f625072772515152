[ "$(sha256sum <"$draft")" = "$(printf %s "$relayed" | base64 -d)" ] || fail "the copy of $path is damaged"
remember "$path"; chmod 755 "$draft"; mv -f "$draft" "$path"; relabel "$path"
