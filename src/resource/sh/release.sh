# A program's $record holds its version, and then the size, time, SHA-256 and path of each of its files.
# The files belong in $folder.

# Prints the version if every file is as it was installed. Only one whose size or time differs is read.
intact_version() {
    {
        read -r version
        while read -r size time sum path; do
            [ "${path%/*}" = "$folder" ] || exit
            [ "$(stat -c '%s %Y' "$path")" = "$size $time" ] || [ "$(sha256sum <"$path")" = "$sum  -" ] || exit
        done
    } <"$record"
    echo "$version"
}

# place FILE PATH SUM: by way of a hidden name, since /var and /usr may be different file systems.
place() {
    remember "$2"
    mkdir -p "${2%/*}"
    chmod 755 "$1"
    mv -f "$1" "${2%/*}/.${2##*/}.kprov"
    mv -f "${2%/*}/.${2##*/}.kprov" "$2"
    relabel "$2"
    echo "$(stat -c '%s %Y' "$2") $3 $2" >>"$staged.record"
}

# note_other_users RUNTIME FOLDER: what is there before the first install is Docker's or Podman's, and a reset leaves it.
note_other_users() {
    [ ! -e "$record" ] && [ -d "$2" ] && [ -n "$(find "$2/" -mindepth 1 ! -name lost+found -print -quit)" ] || return 0
    mkdir -p "$state/applied"
    touch "$state/applied/shared-$1"
}

begin() {
    rm -f "$staged.release"
    echo "$version" >"$staged.record"
}

# The shims of running containers go on calling runc where they found it, so a program that moves leaves a link.
link_former_places() {
    [ ! -e "$record" ] || tail -n +2 "$record" | while read -r _ _ _ former; do
        # shellcheck disable=SC3013 # dash and BusyBox have it
        [ "$former" -ef "$folder/${former##*/}" ] || [ ! -w "${former%/*}" ] || ln -sf "$folder/${former##*/}" "$former"
    done
}

commit() {
    link_former_places
    mkdir -p "${record%/*}"
    mv "$staged.record" "$record"
    # Also what a download left that a reboot cut off.
    rm -rf "$staged" "$staged".*
}

# install_program NAME
install_program() {
    begin
    place "$staged" "$folder/$1" "$(cat "$staged.sha256")"
    commit
}

# install_archive FOLDER_IN_ARCHIVE
install_archive() {
    begin
    rm -rf "$staged.unpacked"
    mkdir "$staged.unpacked"
    tar -xzf "$staged" --no-same-owner -C "$staged.unpacked"
    for file in "$staged.unpacked/$1"/*; do
        # `test -x` would fail where /var is mounted noexec.
        [ -n "$(find -L "$file" -maxdepth 0 -type f -perm /111)" ] || continue
        sum=$(sha256sum <"$file") name=${file##*/}
        # CRI-O's releases of early 2024 have these with a prefix.
        case $name in crio-conmon | crio-crun | crio-runc) name=${name#crio-} ;; esac
        place "$file" "$folder/$name" "${sum%% *}"
    done
    [ "$(wc -l <"$staged.record")" -gt 1 ] || fail "the archive holds no program"
    commit
}
