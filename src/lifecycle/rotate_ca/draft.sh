# shellcheck shell=sh disable=SC2154
# Certificates and kubeconfigs are changed as copies in $draft, since running servers read theirs again at once.

make_draft() {
    rm -rf "$draft"
    (umask 077 && mkdir -p "$draft")
    cp -aL /etc/kubernetes/pki "$draft/pki"
    for file in /etc/kubernetes/*.conf; do [ ! -e "$file" ] || cp -p "$file" "$draft"; done
}

# install_draft TRUST_EDIT CROSS_CERTIFICATE: either may be empty.
install_draft() {
    cd "$draft" || exit
    for file in ./*.conf; do [ ! -e "$file" ] || sed -i "$1" "$file"; done
    if [ -n "$1" ]; then
        sed -i '/END CERTIFICATE/q' pki/apiserver.crt
        printf %s "$2" >>pki/apiserver.crt
    fi
    sync -f .
    for file in pki/*.crt pki/*.key pki/etcd/*.crt pki/etcd/*.key ./*.conf; do
        [ -e "$file" ] || continue
        [ "$(sha256sum <"$file")" = "$(sha256sum <"/etc/kubernetes/$file")" ] || mv -f "$file" "/etc/kubernetes/$file"
    done
    cd / && rm -rf "$draft"
}
