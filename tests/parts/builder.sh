# shellcheck shell=bash
# Shared by the builders. `install` starts each of them in an empty scratch folder.
set -euo pipefail
: "${KPROV_PARTS:?run tests/parts/install}"

# need PACKAGE...: Debian packages for this machine. Builders run side by side, and apt does not.
need() (
    flock 9
    for package; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" != installed ] || continue
        apt-get -qq update || true # a broken third-party source is no reason to stop
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
            install --no-upgrade --no-install-recommends "$@"
        break
    done
) 9>"$KPROV_PARTS/state/apt.lock"

builder=kprov-builder

# as_builder COMMAND...: as an ordinary user, who has no login and owns only the scratch folder.
as_builder() {
    need mmdebstrap uidmap debian-archive-keyring >&2
    (
        flock 9
        id $builder >/dev/null 2>&1 ||
            useradd --system --add-subids-for-system --home-dir /nonexistent --shell /usr/sbin/nologin $builder
    ) 9>"$KPROV_PARTS/state/builder.lock"
    chown $builder .
    setpriv --reuid $builder --regid $builder --clear-groups env -u TMPDIR HOME=/nonexistent "$@"
}

# as_tree_root COMMAND...: as the root of that user's namespace, who owns the trees and has no power over this machine.
as_tree_root() { as_builder mmdebstrap --unshare-helper /usr/bin/env "$@"; }

# in_tree TREE COMMAND...: files go in on standard input, since the checkout may be closed to that user.
in_tree() { as_tree_root chroot "$@"; }

# bootstrap MMDEBSTRAP_ARGUMENT...: the only way to a Debian tree, so no package script runs as this machine's root.
bootstrap() {
    as_builder mmdebstrap --mode=unshare --aptopt='Acquire::Check-Valid-Until "false"' \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*' "$@"
}

# unpack SUITE FOLDER PACKAGE...: the packages' files and their dependencies', unconfigured.
unpack() {
    # shellcheck disable=SC2016 # mmdebstrap expands the hook
    bootstrap --variant=extract --format=directory --include="${*:3}" \
        --extract-hook='cp "$1"/var/cache/apt/archives/*.deb "$1"' "$1" "$2"
    chown -hR root: "$2"
}

# from_tree TREE PROGRAM...: runs a program of an unpacked tree, as nobody.
from_tree() { chroot --userspec=65534:65534 "$@"; }

# repository NAME PACKAGE...: publishes an apt repository of the packages, with all that they depend on.
repository() {
    need apt-utils
    install -d -m 777 "$1"
    bootstrap --variant=custom --skip=essential,cleanup --customize-hook="APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG \
        apt-get install --yes --download-only -o Dir::Cache::archives='$PWD/$1' ${*:2}" trixie /dev/null
    rm -r "${1:?}"/{partial,lock}
    chown -R root: "$1"
    chmod 755 "$1"
    env -C "$1" apt-ftparchive packages . >"$1/Packages"
    publish "$1"
}

# derive NAME:TAG PROGRAM...: adds to the folder `layout` its base image with programs in /usr/local/bin.
derive() {
    rm -rf layer
    install -D -t layer "${@:2}"
    umoci insert --image layout:lab.test/base:lab --tag "lab.test/$1" layer /usr/local/bin
}

# conda_env FOLDER SPEC...: made in place, because such a folder cannot be moved.
conda_env() (
    flock 9
    rm -rf "$1"
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
) 9>"$KPROV_PARTS/state/conda.lock"

# publish PATH...: moves results to the same relative path in the parts folder, over older ones.
publish() {
    local path
    for path; do
        rm -rf "${KPROV_PARTS:?}/$path"
        mkdir -p "$(dirname "$KPROV_PARTS/$path")"
        mv "$path" "$KPROV_PARTS/$path"
    done
}
