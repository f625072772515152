# shellcheck disable=SC2046 # the pattern admits no space
set -- $(grep -sh '^ *\(ca\|client\) *=' "$folder"*/hosts.toml | grep -o '"/[^" ]*"' | tr -d '"' | sort -u)
show_files "$@"
