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

# bootstrap MMDEBSTRAP_ARGUMENT...: the private mount namespace leaves no mount behind a killed run.
bootstrap() {
    need mmdebstrap debian-archive-keyring
    unshare --mount mmdebstrap --mode=root --aptopt='Acquire::Check-Valid-Until "false"' \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*' "$@"
}

# unpack SUITE FOLDER PACKAGE...: the packages' files and their dependencies', unconfigured.
unpack() {
    local IFS=,
    # shellcheck disable=SC2016 # mmdebstrap expands the hook
    bootstrap --variant=extract --include="${*:3}" \
        --extract-hook='cp "$1"/var/cache/apt/archives/*.deb "$1"' "$1" "$2"
}

# repository NAME PACKAGE...: publishes an apt repository of the packages, with all that they depend on.
repository() {
    need apt-utils
    mkdir -p "$1/partial"
    bootstrap --variant=custom --skip=essential,cleanup --customize-hook="APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG \
        apt-get install --yes --download-only -o Dir::Cache::archives='$PWD/$1' ${*:2}" trixie /dev/null
    rm -r "${1:?}"/{partial,lock}
    env -C "$1" apt-ftparchive packages . >"$1/Packages"
    publish "$1"
}

# conda_env FOLDER SPEC...: made in place, because such a folder cannot be moved.
conda_env() (
    flock 9
    rm -rf "$1"
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
) 9>"$KPROV_PARTS/state/conda.lock"

# publish PATH...: moves results into the parts folder, over older ones.
publish() {
    local path
    for path; do
        rm -rf "${KPROV_PARTS:?}/$(basename "$path")"
        mv "$path" "$KPROV_PARTS/"
    done
}
