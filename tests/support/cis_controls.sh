# shellcheck shell=sh
# Checks, on a running host, each control that docs/hardening.md calls met. It prints each number with `ok` or `FAILED`.

control() {
    number=$1
    shift
    if "$@" >/dev/null 2>&1; then echo "$number ok"; else echo "$number FAILED"; fi
}

# Each of these fails on a file that is missing.
no_more_than() { mode=$1 && shift && ls "$@" && [ -z "$(find "$@" -maxdepth 0 -perm "/$(printf %o $((0777 & ~0$mode)))")" ]; }
of_root() { ls "$@" && [ -z "$(find "$@" ! -user root -o ! -group root)" ]; }
words() { tr '\0' '\n' <"/proc/$(pgrep -x "$(printf %.15s "$program")")/cmdline"; }
has() { for flag; do words | grep -Ex -- "--$flag" || return; done; }
lacks() { words && ! has "$1"; }
is_set() { grep -Ex -- " *$1" /var/lib/kubelet/config.yaml; }
is_unset() { [ -s /var/lib/kubelet/config.yaml ] && ! is_set "$1"; }
is_set_below() { grep -A 1 -x " *$1:" /var/lib/kubelet/config.yaml | grep -x " *$2"; }
value_of() { words | sed -n "s/^--$1=//p"; }
encrypts_first() { grep -Eom 1 'identity|secretbox|kms' "$(value_of encryption-provider-config)" | grep -v identity; }
has_strong_ciphers() { is_set tlsCipherSuites: && ! is_set '- TLS_.*' | grep -v 'ECDHE_.*_GCM_'; }
has_own_ca() { [ -s "$(value_of trusted-ca-file)" ] && ! cmp "$(value_of trusted-ca-file)" pki/ca.crt; }

# file MODE_CONTROL OWNER_CONTROL MODE PATH...
file() {
    first=$1 second=$2 mode=$3
    shift 3
    control "$first" no_more_than "$mode" "$@"
    control "$second" of_root "$@"
}

cd /etc/kubernetes || exit
file 4.1.1 4.1.2 600 /etc/systemd/system/kubelet.service /etc/systemd/system/kubelet.service.d/10-kubeadm.conf
file 4.1.5 4.1.6 600 kubelet.conf
file 4.1.7 4.1.8 644 pki/ca.crt
file 4.1.9 4.1.10 600 /var/lib/kubelet/config.yaml
control 4.2.1 is_set_below anonymous 'enabled: false'
control 4.2.2 is_set 'mode: Webhook'
control 4.2.3 is_set 'clientCAFile: .+'
control 4.2.4 is_unset 'readOnlyPort: [1-9].*'
control 4.2.5 is_set 'streamingConnectionIdleTimeout: [1-9].*'
control 4.2.6 is_unset 'makeIPTablesUtilChains: false'
control 4.2.10 is_set 'rotateCertificates: true'
control 4.2.11 is_unset 'RotateKubeletServerCertificate: false'
control 4.2.12 has_strong_ciphers
control 4.2.13 is_set 'podPidsLimit: [1-9].*'
control 4.2.14 is_set 'seccompDefault: true'
[ -e manifests/kube-apiserver.yaml ] || exit 0

file 1.1.1 1.1.2 600 manifests/kube-apiserver.yaml
file 1.1.3 1.1.4 600 manifests/kube-controller-manager.yaml
file 1.1.5 1.1.6 600 manifests/kube-scheduler.yaml
file 1.1.7 1.1.8 600 manifests/etcd.yaml
file 1.1.13 1.1.14 600 ./*admin.conf
file 1.1.15 1.1.16 600 scheduler.conf
file 1.1.17 1.1.18 600 controller-manager.conf
control 1.1.19 of_root pki/
control 1.1.20 no_more_than 644 pki/*.crt pki/etcd/*.crt
control 1.1.21 no_more_than 600 pki/*.key pki/etcd/*.key

program=kube-apiserver
control 1.2.2 lacks 'token-auth-file=.*'
control 1.2.3 has 'enable-admission-plugins=.*DenyServiceExternalIPs.*'
control 1.2.4 has 'kubelet-client-certificate=.+' 'kubelet-client-key=.+'
control 1.2.6 lacks 'authorization-mode=.*AlwaysAllow.*'
control 1.2.7 has 'authorization-mode=.*Node.*'
control 1.2.8 has 'authorization-mode=.*RBAC.*'
control 1.2.10 lacks 'enable-admission-plugins=.*AlwaysAdmit.*'
control 1.2.12 lacks 'disable-admission-plugins=.*ServiceAccount.*'
control 1.2.13 lacks 'disable-admission-plugins=.*NamespaceLifecycle.*'
control 1.2.14 has 'enable-admission-plugins=.*NodeRestriction.*'
control 1.2.15 has profiling=false
control 1.2.16 test -s "$(value_of audit-log-path)"
control 1.2.17 has audit-log-maxage=30
control 1.2.18 has audit-log-maxbackup=10
control 1.2.19 has audit-log-maxsize=100
control 1.2.21 lacks service-account-lookup=false
control 1.2.22 has 'service-account-key-file=.+'
control 1.2.23 has 'etcd-certfile=.+' 'etcd-keyfile=.+'
control 1.2.24 has 'tls-cert-file=.+' 'tls-private-key-file=.+'
control 1.2.25 has 'client-ca-file=.+'
control 1.2.26 has 'etcd-cafile=.+'
control 1.2.27 has 'encryption-provider-config=.+'
control 1.2.28 encrypts_first
control 1.2.29 has 'tls-cipher-suites=(TLS_ECDHE_[A-Z0-9_]*_GCM_SHA[0-9]*,?)+'
control 1.2.30 has service-account-extend-token-expiration=false
control 3.2.1 test -s "$(value_of audit-policy-file)"

program=kube-controller-manager
control 1.3.1 has 'terminated-pod-gc-threshold=[1-9].*'
control 1.3.2 has profiling=false
control 1.3.3 has use-service-account-credentials=true
control 1.3.4 has 'service-account-private-key-file=.+'
control 1.3.5 has 'root-ca-file=.+'
control 1.3.6 lacks 'feature-gates=.*RotateKubeletServerCertificate=false.*'
control 1.3.7 has bind-address=127.0.0.1

program=kube-scheduler
control 1.4.1 has profiling=false
control 1.4.2 has bind-address=127.0.0.1

program=etcd
control 1.1.11 no_more_than 700 "$(value_of data-dir)"
control 2.1 has 'cert-file=.+' 'key-file=.+'
control 2.2 has client-cert-auth=true
control 2.3 lacks auto-tls=true
control 2.4 has 'peer-cert-file=.+' 'peer-key-file=.+'
control 2.5 has peer-client-cert-auth=true
control 2.6 lacks peer-auto-tls=true
control 2.7 has_own_ca
