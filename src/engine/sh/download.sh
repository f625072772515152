# get URL FILE: tries again after an answer that says so, or one that broke off. $pauses are the seconds in between.
# A server that cannot be reached at all is tried again only if $is_patient is set.
get() {
    for pause in $pauses ''; do
        headers=$(curl -fsSL --connect-timeout 10 --speed-limit 1024 --speed-time 60 -D - -o "$2" "$1") && return
        status=$?
        code=$(echo "$headers" | sed -n 's/^HTTP[^ ]* \([0-9]*\).*/\1/p' | tail -n 1)
        case $status:$code:${is_patient:-} in
        *:408:* | *:429:* | *:5??:*) ;;
        *:4??:* | 23:* | 60:*) return $status ;;
        18:* | 35:* | 52:* | 55:* | 56:* | 92:* | 28:?*:* | *:1) ;;
        *) return $status ;;
        esac
        [ -n "$pause" ] || return $status
        asked=$(echo "$headers" | tr -d '\r' | sed -n 's/^retry-after: *//Ip' | tail -n 1)
        case $asked in
        '') asked=0 ;;
        *[!0-9]*) asked=$(($(date -d "$asked" +%s 2>/dev/null || echo 0) - $(date +%s))) ;;
        ????*) asked=120 ;;
        esac
        [ "$asked" -le 120 ] || asked=120
        [ "$asked" -le "$pause" ] || pause=$asked
        sleep "$pause"
    done
}
