# Prints those that are installed, and succeeds if no other package depends on them.
for name do shift; [ -z "$(installed "$name")" ] || set -- "$@" "$name"; done
echo "$@"; [ $# = 0 ] || is_removable "$@" >&2
