put_file "$path" 600 "$(printf '{"format": %s, "key": %s, "round": %s, "is_done": %s, "at": %s}' \
    "$format" "$key" "$round" "$is_done" "$(date +%s)" | base64 -w 0)"
