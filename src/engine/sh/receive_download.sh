get "$url" "$part"; got=$(sha256sum <"$part")
[ "${got%% *}" = "$sha" ] || { echo "what arrived does not have the checksum $sha" >&2; exit 1; }
