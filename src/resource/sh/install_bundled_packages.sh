# All of them go together, since the others may be what the missing ones depend on.
folder=$(mktemp -d /var/lib/kprov/packages.XXXXXX); trap 'rm -rf "$folder"' EXIT
cd "$folder" || exit
tar -x
# Unlike apt, dpkg does not wait for the lock of unattended upgrades.
unpack() {
    for _ in $(seq 240); do
        said=$(DEBIAN_FRONTEND=noninteractive dpkg --install --skip-same-version --refuse-downgrade ./*.deb 2>&1) && return
        case $said in *' locked by '*) sleep 1 ;; *) break ;; esac
    done
    echo "$said" >&2; return 1
}
case $kind in
.deb) unpack ;;
*) for file in ./*.rpm; do rpm -q --quiet "$(rpm -qp --qf '%{NAME}' "$file")" || set -- "$@" "$file"; done; rpm -U "$@" ;;
esac </dev/null
