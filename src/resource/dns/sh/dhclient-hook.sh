# shellcheck shell=sh disable=SC2154
# dhclient sources this after it has rewritten resolv.conf, and this merges the lists above back in.
# A hook, unlike dhclient.conf, also reaches a dhclient that is already running.
(
    set -f
    # Prints the words of $1 once each, without those of $2.
    only() {
        kept=
        for word in $1; do
            case " $kept $2 " in *" $word "*) ;; *) kept="$kept $word" ;; esac
        done
        printf %s "$kept"
    }
    search='' servers='' options='' others=''
    while read -r keyword rest; do
        case $keyword in
        search | domain) search=$rest ;;
        nameserver) servers="$servers $rest" ;;
        options) options="$options $rest" ;;
        *) others="$others$keyword $rest
" ;;
        esac
    done </etc/resolv.conf
    search=$(only "$search $add_search" "$remove_search")
    options=$(only "$options $add_options" "$remove_options")
    {
        printf %s "$others"
        [ -z "$search" ] || echo "search$search"
        for server in $(only "$servers $add_nameserver" "$remove_nameserver"); do echo "nameserver $server"; done
        [ -z "$options" ] || echo "options$options"
    } >/etc/resolv.conf
)
