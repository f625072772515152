# kubeadm as a transient service, with its files in $job. While it runs, it holds the lock on its log and `status` is absent.

# start_job KUBEADM_ARGUMENT...: kubeadm alone sees $host_name as the host's name, if that is set.
start_job() {
    disguise=${host_name:+"unshare --uts sh -ec 'echo $host_name >/proc/sys/kernel/hostname; exec \"\$@\"' sh "}
    (umask 077 && mkdir -p "$job")
    rm -f "$job/status" "$job/log"
    [ "$1" = upgrade ] || echo "$1" >/var/lib/kprov/building
    systemctl reset-failed kprov-kubeadm 2>/dev/null || true
    # systemd would expand dollar signs on the command line, so the command stands in a file.
    # kubeadm would copy a proxy from systemd's environment into its pods.
    cat >"$job/run" <<END
umask 077
exec >$job/log 2>&1
umask 022
env -i PATH=$PATH flock -o $job/log ${disguise}kubeadm "\$@"
echo \$? >$job/status
END
    systemd-run --quiet --collect --unit kprov-kubeadm /bin/sh "$job/run" "$@"
}

# kubeadm binds its admin only once the API has refused that admin. With an authorization webhook
# that is not up yet, the answer is an error instead, and init would fail.
bind_admins() {
    while systemctl -q is-active kprov-kubeadm; do
        ! kubectl --kubeconfig /etc/kubernetes/super-admin.conf --cache-dir /dev/null create clusterrolebinding \
            kubeadm:cluster-admins --clusterrole cluster-admin --group kubeadm:cluster-admins >/dev/null 2>&1 || break
        sleep 1
    done
}

# extend_chain CERTIFICATE: kubeadm issues the API server's certificate well before it starts the server.
extend_chain() {
    served=/etc/kubernetes/pki/apiserver.crt
    until grep -sq 'END CERTIFICATE' $served; do
        systemctl -q is-active kprov-kubeadm || return 0
        sleep 0.1
    done
    printf %s "$1" >>$served
}

await_job() {
    until [ -s "$job/status" ]; do
        [ ! -e "$job/log" ] || flock "$job/log" true
        sleep 0.05
        [ -s "$job/status" ] || systemctl -q is-active kprov-kubeadm || break
    done
    [ "$(cat "$job/status" 2>/dev/null)" != 0 ] || return 0
    tail -n 40 "$job/log" >&2
    exit 1
}

# Ends the API server that an upgrade replaces. One that does not listen yet is already the new one. It needs processes.sh.
end_replaced_api_server() {
    pid=$(process kube-apiserver)
    [ -n "$pid" ] && api_server_listens "$pid" || return 0
    while grep -sq . "/proc/$pid/cmdline" && systemctl -q is-active kprov-kubeadm; do
        end_closed_api_server "$pid"
        sleep 0.5
    done
}
