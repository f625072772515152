# A host's part in the restore $id. It needs dismantle.sh and api_files.sh.
# The backup is unpacked in $draft, and moves to $staged, where init looks for it, once the host is taken apart.

stage_keys_of_member() {
    umask 077
    rm -rf "${draft%-*}"-*
    mkdir -p "$draft"
    cd "$draft" || exit
    touch from-member
    echo {} >backup.json
    cp -rL /etc/kubernetes/pki .
    [ ! -e "$key" ] || cp "$key" .
    pack_api_files >api-files.tar
    echo "$id" >id
}

# take_apart [DATA_DIR]: DATA_DIR is where the restored etcd will be, and may hold older data.
take_apart() {
    [ "$(cat "$last" 2>/dev/null)" != "$id" ] || return 0
    dismantle "$aside"
    [ -z "${1:-}" ] || keep_etcd_data "$1" "$aside"
    # The restored Secrets have the backup's key. This one is among the files that were set aside.
    [ ! -e "$key" ] || [ ! -e "$aside${key#/etc}" ] || rm "$key"
    mkdir -p /etc/kubernetes
    [ "$(cat "$staged/id" 2>/dev/null)" = "$id" ] || rm -rf "$staged"
    if [ -d "$draft" ]; then
        [ "$is_survivor" = false ] || cp "$aside/member/snap/db" "$draft/etcd.db"
        sync -f "$draft"
        rm -rf "$staged"
        mv "$draft" "$staged"
    fi
    put_file "$last" 600 "$(echo "$id" | base64)"
}
