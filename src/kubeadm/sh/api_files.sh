# The files that the control plane's arguments and mounts name and that neither kubeadm nor kprov makes, such as an
# adopted encryption key or scheduler configuration. It needs named_files.sh.

list_api_files() {
    named_files | while read -r _ kind detail file; do
        case $kind:$detail in *:audit-log-path | *:log-file) continue ;; esac
        [ ! -f "$file" ] || echo "$file"
        if [ "$kind" != mount ] || [ ! -d "$file" ]; then continue; fi
        # Folders of settings go whole, since one file may name another. Those of the system and of keys do not.
        case $detail:$file/ in
        *:/etc/ssl/* | *:/etc/pki/* | *:/etc/ca-certificates/* | *:/etc/kubernetes/ | *:/etc/kubernetes/pki/* | *:/etc/kubernetes/ssl/*) ;;
        *:/etc/?* | true:/opt/?* | true:/srv/?*) find -L "$file" -type f -size -1024k ! -name '*.log' ;;
        esac
    done
}

pack_api_files() {
    pairs='ca|sa|apiserver|apiserver-(kubelet|etcd)-client|front-proxy-(ca|client)'
    list_api_files | sort -u |
        grep -Ev "^/etc/kubernetes/(kprov/|manifests/|(admin|scheduler|controller-manager)\.conf\$|(pki|ssl)/(etcd/[^/]*|$pairs)\.(crt|key|pub)\$)" |
        cut -c 2- | tar -c -h -C / -T -
}

unpack_api_files() (
    archive=$(base64)
    # A kubelet that found no file to mount has made an empty folder in its place.
    echo "$archive" | base64 -d | tar -t | while read -r file; do [ ! -d "/$file" ] || rmdir "/$file"; done
    echo "$archive" | base64 -d | tar -x -C / --skip-old-files
)
