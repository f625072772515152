# The folder of a host's backups. $recipients has age's public keys, parted by spaces, or is empty.

backups=/var/backups/kprov

# check_room FOLDER KIB: 256 MiB must stay free, since the disk may be etcd's.
check_room() {
    free=$(df -k --output=avail "$1" | tail -n 1) needed=$(($2 + 262144))
    [ "$free" -lt $needed ] || return 0
    echo "a backup needs $((needed / 1024)) MiB free on the disk of $(realpath "$1"), which has $((free / 1024)) MiB" >&2
    exit 1
}

check_can_encrypt() {
    [ -n "$recipients" ] && ! command -v age >/dev/null || return 0
    echo "the backup must be encrypted to cluster.etcd.backup.recipients, and age is missing; kprov apply installs it" >&2
    exit 1
}

encrypt() {
    # shellcheck disable=SC2046,SC2086 # a recipient is one word
    age --encrypt $(printf -- '--recipient=%s ' $recipients)
}

# seal PATH: puts an encrypted file in the place of a plain file or folder, of the same age.
seal() {
    check_can_encrypt
    check_room "${1%/*}" "$(du -sk "$1" | cut -f 1)"
    part=${1%/*}/.sealing suffix=.age
    rm -f "$part.whole"
    if [ -d "$1" ]; then
        suffix=.tar.gz.age
        { tar -c -I 'gzip -1' -C "${1%/*}" "${1##*/}" && touch "$part.whole"; } | encrypt >"$part"
        rm "$part.whole"
    else
        encrypt <"$1" >"$part"
    fi
    touch -r "$1" "$part"
    sync "$part"
    [ ! -e "$1$suffix" ] || suffix=.$(date -u -r "$1" +%Y%m%dT%H%M%SZ).tar$suffix
    mv "$part" "$1$suffix"
    rm -rf --one-file-system "$1"
}

# tidy_folder FOLDER COUNT
tidy_folder() {
    for kind in before- replaced- ca-rotation- from-; do
        find "$1/" -mindepth 1 -maxdepth 1 -name "$kind*" -printf '%T@ %p\n' | sort -n | head -n "-$2" | cut -d ' ' -f 2- |
            xargs -r -d '\n' rm -rf --one-file-system
    done
    for path in "$1"/before-* "$1"/scheduled-* "$1"/replaced-* "$1"/ca-rotation-*; do
        case $path in *.age) ;; *) [ -z "$recipients" ] || [ ! -e "$path" ] || seal "$path" ;; esac
    done
    for folder in "$1"/from-*; do
        [ ! -d "$folder" ] || tidy_folder "$folder" "$2"
    done
}

# Keeps the newest $kept of each kind, and encrypts what is plain. A restore that is under way needs its files as they are.
tidy_backups() (
    [ -d $backups ] && [ ! -e /var/lib/kprov/unfinished/restore ] || exit 0
    umask 077
    exec 5>/run/kprov-backups.lock
    flock 5
    tidy_folder $backups "$kept"
)

# Prints the size of the folder, and then its content.
send_backups() {
    mkdir -p $backups
    du -sk $backups | cut -f 1
    tar -c -C $backups --exclude './.*' .
}

# receive_backups HOST
receive_backups() {
    umask 077
    read -r kib
    mkdir -p "$backups/from-$1"
    check_room $backups "$kib"
    tar -x -C "$backups/from-$1"
    touch "$backups/from-$1"
    sync -f $backups
    rmdir "$backups/from-$1" 2>/dev/null || true
}

# The folder may be a disk of its own, which is emptied and stays.
delete_backups() {
    [ ! -d $backups ] || find $backups/ -xdev -mindepth 1 -delete
    rmdir $backups 2>/dev/null || true
}
