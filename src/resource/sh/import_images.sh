case $(ctr images import --help) in *--label*) ;; *) set -- ;; esac
ctr -n k8s.io images import "$@" - >/dev/null
