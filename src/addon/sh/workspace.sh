# A private folder in memory, in which kubectl and Helm work against $server with $namespace as their default.

work=$(mktemp -d /run/kprov-add-on.XXXXXX)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
mkdir seen
export HOME="$work" KUBECONFIG="$work/config" NO_PROXY='*'
(umask 077 && sed "s|server: .*|server: $server|; s|^- context:|&\n    namespace: \"$namespace\"|" /etc/kubernetes/admin.conf >config)

# look FILE NAME. An object of a kind that the cluster lacks is as absent as any other.
# Only on its input does kubectl go on past one.
look() {
    kubectl get --ignore-not-found --show-managed-fields -o json -f - <"$1" >"seen/$2" 2>"$2.errors" && return
    [ -s "$2.errors" ] || fail "kubectl failed, and did not say why"
    # Lines in the form of a log are kubectl's own warnings.
    ! grep -Ev 'no matches for kind|ensure CRDs are installed|no objects passed|^[EIW][0-9]{4} |^Warning: ' "$2.errors" >&2 || exit 1
}

# apply FILE MANAGER FLAG...
apply() {
    file=$1 manager=$2
    shift 2
    kubectl apply --server-side --force-conflicts --field-manager "$manager" -f "$file" "$@"
}

# compare FILE MANAGER
compare() {
    look "$1" live &
    looking=$!
    apply "$1" "$2" --dry-run=server --validate=false -o json >seen/applied 2>/dev/null || true
    wait $looking
}

# A kind or a webhook may be on its way. Any other refusal is final.
apply_patiently() {
    said=$(apply objects "$manager" 2>&1) && return
    echo "$said"
    case $said in
    *'no matches for kind'* | *'failed calling webhook'* | *'could not find the requested resource'* | \
        *'unable to handle the request'* | *'connection refused'* | *'was refused'* | *'error looking up service account'*) return 1 ;;
    esac
    exit 99
}

# rolled_out NAMESPACE KIND/NAME
rolled_out() {
    said=$(kubectl -n "$1" rollout status --watch=false "$2" 2>&1) || true
    case $said in *'successfully rolled out'* | *'roll out complete'* | *'update complete'* | *'only available for RollingUpdate'*) ;; *) fail "$2: $said" ;; esac
}

# settled NAMESPACE KIND/NAME, for a Pod or a Job.
settled() {
    said=$(kubectl -n "$1" get "$2" -o jsonpath='{.status.phase} {.status.conditions[?(@.status=="True")].type}')
    case " $said " in
    *' Failed '*) echo "$2 has failed" && exit 99 ;;
    *' Ready '* | *' Complete '* | *' Succeeded '* | *' Suspended '*) ;;
    *) fail "$2 is not ready" ;;
    esac
}

# Whether the kubelet of a Pending pod has begun a pull and not ended it. The runtime ends one that stalls.
is_pulling() {
    {
        kubectl get pods -A --field-selector status.phase=Pending -o jsonpath='{range .items[*]}Pending {.metadata.uid}{"\n"}{end}'
        kubectl get events -A --field-selector involvedObject.kind=Pod \
            -o jsonpath='{range .items[*]}{.reason} {.involvedObject.uid} {.involvedObject.fieldPath}{"\n"}{end}'
    } 2>/dev/null | awk '
        $1 == "Pending" { pending[$2] }
        $1 == "Pulling" && $2 in pending { begun[$2 $3] }
        $1 == "Pulled" || $1 == "Failed" { ended[$2 $3] }
        END { for (pull in begun) if (!(pull in ended)) exit 0; exit 1 }'
}

# await_pods FUNCTION SECONDS: like `retry`, but the time in which an image is being pulled does not count.
await_pods() {
    left=$2 round=$(($2 < 15 ? $2 : 15))
    until why=$( (retry "$1" $round) 2>&1); do
        case $why in *"still after $round seconds") ;; *) fail "$why" ;; esac
        is_pulling || left=$((left - round))
        [ "$left" -gt 0 ] || fail "${why% "$round" seconds} $2 seconds"
    done
}
