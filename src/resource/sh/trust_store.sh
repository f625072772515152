# `installed` prints the CAs that kprov has put in the host's trust store. `install_cas FILE` makes them those of FILE,
# which may be absent.
for anchors in /etc/pki/ca-trust/source/anchors /etc/pki/trust/anchors /usr/local/share/ca-certificates; do
    [ ! -d $anchors ] || break
done

installed() { cat "$anchors"/kprov-ca-*.crt 2>/dev/null || true; }

install_cas() {
    mkdir -p "$anchors"
    rm -f "$anchors"/kprov-ca-*.crt
    # Debian takes one certificate from each file.
    [ ! -e "$1" ] || (
        umask 022
        awk -v folder="$anchors" '/^-----BEGIN/ { file = sprintf("%s/kprov-ca-%03d.crt", folder, ++count) } { print >file }' "$1"
    )
    if command -v update-ca-trust >/dev/null; then update-ca-trust extract; else update-ca-certificates; fi
}
