# What every script that kprov runs as root can count on. $bin_dir is empty unless the host has its own.
export PATH="${bin_dir:+$bin_dir:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" LC_ALL=C
umask 022
cd / || exit
state=/var/lib/kprov
# After an edit of bin_dir, the programs are in their old folder until a run has moved them.
[ ! -e $state/installed/kubectl ] || { read -r _ && read -r _ _ _ kubectl_path && PATH=$PATH:${kubectl_path%/*}; } <$state/installed/kubectl

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# retry FUNCTION SECONDS: until it succeeds, or gives up with status 99. Only its last try is shown.
retry() {
    set +e
    give_up=$(($(date +%s) + $2)) pause=0.1
    while :; do
        said=$(
            set -e
            "$1" 2>&1
        )
        case $? in
        0) set -e; return 0 ;;
        99) fail "$said" ;;
        esac
        [ "$(date +%s)" -lt $give_up ] || fail "$said${said:+, }still after $2 seconds"
        sleep $pause
        case $pause in 0.1) pause=0.3 ;; 0.3) pause=0.5 ;; *) pause=1 ;; esac
    done
}

# show_files PATH...: modes, sizes and names, and then the contents. A folder ends in a slash.
show_files() {
    for path; do
        shift
        case $path in
        */) for file in "$path"* "$path"*/*; do [ ! -f "$file" ] || set -- "$@" "$file"; done ;;
        *) [ ! -f "$path" ] || set -- "$@" "$path" ;;
        esac
    done
    [ $# != 0 ] || return 0
    stat -L --printf '%a %s %n\0' -- "$@"
    printf '\0'
    cat -- "$@"
}

# Before kprov first touches a file, it keeps the original, or notes that there was none.
remember() {
    case $1 in "$state"/*) return 0 ;; esac
    [ ! -e "$state/originals$1" ] && ! grep -sqxF -e "$1" $state/owned || return 0
    if [ -e "$1" ]; then
        mkdir -p "$state/originals${1%/*}"
        cp -pL "$1" "$state/originals$1.part"
        mv "$state/originals$1.part" "$state/originals$1"
    else
        printf '%s\n' "$1" >>$state/owned
    fi
}

# A file that was renamed into place has the SELinux label of its folder, or of its first name.
relabel() { [ ! -e /sys/fs/selinux/enforce ] || restorecon -i "$1" 2>/dev/null || true; }

# put_file PATH MODE BASE64: whole or not at all. A link stays a link.
put_file() {
    remember "$1"
    target=$1
    [ ! -L "$target" ] || target=$(readlink -m "$target")
    folder=${target%/*}
    [ -d "$folder/" ] || mkdir -p "$folder"
    # Hidden, since the kubelet would run a half-written manifest.
    draft=$folder/.${target##*/}.kprov
    trap 'rm -f "$draft"' EXIT
    (umask 077 && printf %s "$3" | base64 -d >"$draft")
    [ ! -e "$target" ] || chown --reference="$target" "$draft"
    chmod "$2" "$draft"
    sync "$draft"
    # A file that is a mount point, as /etc/hosts is in a container, cannot be replaced.
    mv -f "$draft" "$target" || { mountpoint -q "$target" && cat "$draft" >"$target" && rm "$draft"; } || exit
    trap - EXIT
    relabel "$target"
}

remove_file() {
    [ ! -e "$1" ] || remember "$1"
    rm -f "$1"
}
