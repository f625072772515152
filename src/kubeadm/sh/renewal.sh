# Renewing a host's certificates. $config keeps kubeadm from asking the API, which may be down.
# Certificates and kubeconfigs are changed as copies, since running servers read theirs again at once.

# On the file system of the files that it replaces, and in a folder that a reset wipes.
draft=/etc/kubernetes/tmp/kprov-renewal

make_draft() {
    rm -rf $draft
    (umask 077 && mkdir -p $draft)
    cp -aL /etc/kubernetes/pki $draft/pki
    for file in /etc/kubernetes/*.conf; do [ ! -e "$file" ] || cp -p "$file" $draft; done
}

# set_chain CERTIFICATES: what the API server sends after its own certificate.
set_chain() {
    sed -i '/END CERTIFICATE/q' $draft/pki/apiserver.crt
    [ -z "$1" ] || printf '%s\n' "$1" >>$draft/pki/apiserver.crt
}

# kubeadm drops the chain, by which clients of a CA that is being rotated trust the API server.
renew_draft() {
    chain=$(sed '1,/END CERTIFICATE/d' $draft/pki/apiserver.crt 2>/dev/null) || true
    printf %s "$config" | unshare --mount sh -ec \
        "mount -n --bind $draft /etc/kubernetes; kubeadm certs renew all --config /dev/stdin"
    [ -z "$chain" ] || set_chain "$chain"
}

# edit_kubeconfigs SED_PROGRAM
edit_kubeconfigs() { for file in "$draft"/*.conf; do [ ! -e "$file" ] || sed -i "$1" "$file"; done; }

install_draft() {
    cd $draft || exit
    sync -f .
    for file in pki/*.crt pki/*.key pki/etcd/*.crt pki/etcd/*.key ./*.conf; do
        [ -e "$file" ] || continue
        [ "$(sha256sum <"$file")" = "$(sha256sum <"/etc/kubernetes/$file")" ] || mv -f "$file" "/etc/kubernetes/$file"
    done
    cd / && rm -rf $draft
}

renew_files() {
    make_draft
    renew_draft
    install_draft
}
