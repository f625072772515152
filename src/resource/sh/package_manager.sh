# For each $manager: `installed NAME...` and `outdated` print names, `is_removable NAME...` tests, and install, upgrade and remove take names.

installed() { for name; do ! rpm -q --whatprovides -- "$name" >/dev/null || echo "$name"; done; }
is_removable() { rpm -e --test -- "$@"; }

case $manager in
apt-get)
    # needrestart would restart containerd and the kubelet outside of their turn.
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
    get() {
        apt-get -qy -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
    }
    # apt waits for dpkg's lock, but not for that of its lists.
    update_lists() {
        said=$(get update 2>&1) && return
        echo "$said"
        case $said in *"Could not get lock"*) exit 1 ;; *) exit 99 ;; esac
    }
    installed() {
        [ $# != 0 ] || return 0
        # Status 1 only says that dpkg has never heard of one of them.
        listed=$(dpkg-query -Wf '${db:Status-Status} ${Package}\n' -- "$@") || [ $? = 1 ] || return
        echo "$listed" | while read -r status name; do [ "$status" != installed ] || echo "$name"; done
    }
    is_removable() { [ "$(apt-get -s remove "$@" | grep -c '^Remv ')" = $# ]; }
    outdated() {
        retry update_lists 120
        listed=$(get -s upgrade --with-new-pkgs)
        echo "$listed" | sed -n 's/^Inst \([^ ]*\) \[.*/\1/p'
    }
    install() {
        get install --no-install-recommends --no-remove "$@" && return
        retry update_lists 300
        get install --no-install-recommends --no-remove "$@"
    }
    upgrade() { get install --only-upgrade --no-remove "$@"; }
    remove() { get remove "$@"; }
    ;;
dnf | yum)
    # Both wait for their lock by themselves.
    outdated() {
        listed=$("$manager" -qy check-update) || [ $? = 100 ]
        echo "$listed" | sed -n '/^Obsoleting/q; s/^\([^ ]*\)\.\(noarch\|x86_64\|aarch64\|i686\)\( .*\|$\)/\1/p'
    }
    install() { "$manager" -qy install "$@"; }
    upgrade() { "$manager" -qy update "$@"; }
    remove() { "$manager" -qy remove "$@"; }
    ;;
zypper)
    export ZYPP_LOCK_TIMEOUT=300
    # These statuses only say that updates are left, a reboot is due, or an unrelated repository is down.
    zyp() { zypper --non-interactive --quiet "$@" || case $? in 10[01236]) ;; *) return 1 ;; esac; }
    outdated() {
        listed=$(zyp --xmlout list-updates)
        echo "$listed" | tr '<' '\n' | sed -n 's/^update .*\bname="\([^"]*\)".*/\1/p'
    }
    install() { zyp install --no-recommends "$@"; }
    upgrade() { zyp update "$@"; }
    remove() { zyp remove "$@"; }
    ;;
esac
