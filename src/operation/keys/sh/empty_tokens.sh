# The controller manager fills an empty one.
for secret; do
    kube patch secret -n "${secret%/*}" "${secret#*/}" --type merge -p '{"data": {"token": null}}' >/dev/null
done
