plugins=$(ctr --connect-timeout 5s --timeout 10s plugins ls)
printf '%s\n' "$plugins" | grep -Eq '^io.containerd.grpc.v1 +cri .* ok *$' || {
    echo "containerd runs, but its CRI plugin did not load" >&2
    exit 99
}
