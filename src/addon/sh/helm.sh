# The release $name, of the chart in $archive with the values in $values. The file `objects` names those of its record.

put_chart() {
    printf %s "$archive" | base64 -d >chart.tgz
    printf %s "$values" >values.json
    chart=./chart.tgz
    [ "$is_packaged" = true ] || { tar -xzf chart.tgz && chart=./chart; }
}

inspect() {
    helm version --short >seen/helm 2>/dev/null || return 0
    if ! helm status "$name" -o json >seen/status 2>status.errors; then
        grep -q 'release: not found' status.errors || fail "$(cat status.errors)"
        look objects recorded
        return
    fi
    helm get manifest "$name" >seen/manifest
    # A manager that owns nothing can take nothing away.
    compare seen/manifest kprov-plan
}

render() {
    [ -s seen/helm ] || return 0
    put_chart
    if [ -s seen/status ]; then
        look objects recorded
        set -- --is-upgrade
    fi
    set -- "$name" $chart -f values.json --no-hooks --include-crds --kube-version "$kubernetes" \
        --api-versions "$(kubectl api-versions | paste -s -d ,)" "$@"
    # With the server a chart can look objects up, but Helm 4 then refuses kinds that the chart has yet to define.
    helm template "$@" --dry-run=server >seen/rendered 2>/dev/null || helm template "$@" >seen/rendered 2>seen/refusal ||
        { rm seen/rendered && return; }
    look seen/rendered existing
}

# install FLAG...
install() {
    # The Helm of a run that was killed may still be at work.
    exec 8>"/run/kprov-helm-$name.lock"
    flock 8
    # Forgetting a stuck revision touches no object, and Helm knows its own again by their annotations.
    kubectl delete secret -l "owner=helm,name=$name,status in (pending-install,pending-upgrade,pending-rollback,uninstalling)"
    put_chart
    until said=$(helm upgrade --install "$name" $chart -f values.json --reset-values --create-namespace --history-max 10 "$@" 2>&1); do
        # On a slow link a first pull outlasts Helm's wait.
        case $said in *'deadline exceeded'* | *'timed out waiting'*) is_pulling || fail "$said" ;; *) fail "$said" ;; esac
        while is_pulling; do sleep 5; done
    done
}
