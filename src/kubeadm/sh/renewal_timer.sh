# The timer's restart of the control plane $name. No kprov is there to keep the gate, so the timers keep it by
# themselves: one at a time, and only while another API server is ready. It needs `kube` and restart.sh.

turn=configmap/kprov-restart

# is_ready [KUBECTL_FLAG...]
is_ready() { kube get --raw /readyz "$@" >/dev/null 2>&1; }

has_stand_in() {
    planes=$(kube get nodes -l node-role.kubernetes.io/control-plane --field-selector "metadata.name!=$name" \
        -o jsonpath='{range .items[*]}{.metadata.name} {.status.addresses[?(@.type=="InternalIP")].address}{"\n"}{end}') || return
    [ -n "$planes" ] || return 0
    echo "$planes" | while read -r _ address _; do
        case $address in *:*) address="[$address]" ;; esac
        ! { [ -n "$address" ] && is_ready --server "https://$address:$port"; } || echo ready
    done | grep -q ready
}

# Only one can create the ConfigMap. That of a timer which died runs out.
take_turn() {
    ends=$(kube get $turn --ignore-not-found -o 'jsonpath={.data.ends}') || return
    [ -z "$ends" ] || [ "$ends" -gt "$(date +%s)" ] || kube delete $turn --ignore-not-found >/dev/null
    kube create configmap ${turn#*/} --from-literal "host=$name" --from-literal "ends=$(($(date +%s) + patience + 300))" >/dev/null 2>&1 || return
    has_stand_in || { end_turn && false; }
}

end_turn() { kube delete $turn --ignore-not-found >/dev/null; }

# await COMMAND COMPLAINT
await() {
    give_up=$(($(date +%s) + patience))
    until "$1"; do
        [ "$(date +%s)" -lt $give_up ] || { echo "$2" >&2 && exit 1; }
        sleep 5
    done
}

# restart_in_turn POD...
restart_in_turn() {
    # If it cannot be done now, the next `kprov apply` finds these notes.
    mkdir -p "${note%/*}"
    for pod; do touch "$note$pod"; done
    [ -z "$(process kube-apiserver)" ] ||
        await take_turn "the certificates are renewed, but no other API server can stand in during a restart; run kprov apply"
    check_files "$@"
    end_pods kube-vip
    case " $* " in *" kube-apiserver "*) end_api_server ;; *) end_back_off ;; esac
    await is_ready "the API server is not ready after its restart"
    for pod; do [ "$pod" = kube-apiserver ] || end_pods "$pod"; done
    for pod; do rm "$note$pod"; done
    [ "$(kube get $turn --ignore-not-found -o 'jsonpath={.data.host}')" != "$name" ] || end_turn
}
