# Checks of the resolver's $file. Each takes a pattern of keywords, and an entry.
has() { grep -Ei "^($1)[[:space:]]" "$file" | tr -s ' \t' '\n' | grep -iqxF -e "${2%.}" -e "${2%.}."; }
want() { has "$1" "$2" || fail "$file lacks $2"; }
refuse() { ! has "$1" "$2" || fail "$file still has $2; it comes from DHCP or another program's settings"; }
