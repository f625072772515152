# shellcheck shell=bash
# Where the test parts are kept.
KPROV_PARTS=$(realpath -m "${KPROV_PARTS:-/var/cache/kprov-tests}")
export KPROV_PARTS
