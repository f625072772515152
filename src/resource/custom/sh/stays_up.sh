# systemctl succeeds as soon as a simple service's process exists. One that only does a job is inactive after it.
sleep 1
case $(systemctl is-active "$unit") in active | inactive) ;; *) fail "$unit did not stay up" ;; esac
