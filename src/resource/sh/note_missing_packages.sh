command -v "$manager" >/dev/null || exit 0
missing=; note() { command -v "$1" >/dev/null || missing="$missing $2"; }
