//! Where things live on a host.

/// The version of everything below `STATE` and of the `kprov` ConfigMap.
pub const STATE_FORMAT: u32 = 2;

pub const STATE: &str = "/var/lib/kprov/";
pub const FORMAT: &str = "/var/lib/kprov/format";
pub const CLUSTER_NAME: &str = "/var/lib/kprov/cluster";
/// On a control plane: the UID of the namespace kube-system, which no other cluster has.
pub const CLUSTER_UID: &str = "/var/lib/kprov/cluster-uid";
pub const UNFINISHED: &str = "/var/lib/kprov/unfinished/";
/// The id of the last restore that has done its part of taking the cluster apart on this host.
pub const LAST_RESTORE: &str = "/var/lib/kprov/last-restore";
pub const LOCK: &str = "/var/lib/kprov/lock";
/// Holds `init` or `join` from before kubeadm starts until the host's last task is done.
pub const BUILDING: &str = "/var/lib/kprov/building";
pub const JOB: &str = "/var/lib/kprov/job";
pub const UPGRADE_JOB: &str = "/var/lib/kprov/upgrade-job";
pub const JOB_STATUS: &str = "/var/lib/kprov/job/status";
/// Present while an init is run again over a cluster that has served.
pub const INIT_IN_PLACE: &str = "/var/lib/kprov/pending/init-in-place";
pub const INSTALLED: &str = "/var/lib/kprov/installed/";
pub const PENDING: &str = "/var/lib/kprov/pending/";
pub const RECORDS: &str = "/var/lib/kprov/applied/";
/// How the name of a file task's record begins.
pub const FILE_RECORD: &str = "/var/lib/kprov/applied/file-";
pub const JOIN_PATCHES_RECORD: &str = "/var/lib/kprov/applied/join-patches";
/// The listed packages that kprov has installed.
pub const PACKAGES_RECORD: &str = "/var/lib/kprov/applied/packages.json";
/// Present from a host's drain to its uncordon.
pub const TURN: &str = "/var/lib/kprov/pending/turn";
/// Present from a host's drain to its uncordon in an operator's playbook.
pub const PLAYBOOK_TURN: &str = "/var/lib/kprov/pending/playbook-turn";
/// The pods that a drain has moved. Present until they are Ready, and the hook `after_uncordon` has passed.
pub const SETTLING: &str = "/var/lib/kprov/pending/settling";
pub const PLAYBOOK_SETTLING: &str = "/var/lib/kprov/pending/playbook-settling";
/// The version of the last kubeadm that upgraded a worker whose kubelet stayed behind.
pub const KUBEADM_RECORD: &str = "/var/lib/kprov/applied/kubeadm-upgrade";
/// An unpacked backup, from which the next init starts.
pub const STAGED_BACKUP: &str = "/var/lib/kprov/seed";
pub const STAGED_INFO: &str = "/var/lib/kprov/seed/backup.json";
pub const STAGED_CA: &str = "/var/lib/kprov/seed/pki/ca.crt";
pub const STAGED_ENCRYPTION: &str = "/var/lib/kprov/seed/encryption.yaml";
/// Outside the state, so that a reset leaves it.
pub const BACKUPS: &str = "/var/backups/kprov";

/// Present from the first change to a host that kprov did not set up, until the adoption ends and renames it to `ADOPTED`.
pub const ADOPTING: &str = "/var/lib/kprov/adopting";
pub const ADOPTED: &str = "/var/lib/kprov/adopted";
/// Present until etcd's service has become a member.
pub const ETCD_JOINING: &str = "/var/lib/kprov/pending/etcd-member";
pub const ETCD_SETTINGS: &str = "/etc/etcd.env";

/// kubeadm's file of the kubelet's flags, and the operator's, which wins.
pub const KUBELET_FLAGS: [&str; 2] = ["/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet"];
pub const KUBEADM_CONFIG: &str = "/etc/kubernetes/kprov/kubeadm.yaml";
pub const PATCHES: &str = "/etc/kubernetes/kprov/patches/";
pub const API_SERVER_FILES: &str = "/etc/kubernetes/kprov/apiserver/";
pub const CONTROLLER_MANAGER_FILES: &str = "/etc/kubernetes/kprov/controller-manager/";
pub const SCHEDULER_FILES: &str = "/etc/kubernetes/kprov/scheduler/";
pub const ENCRYPTION: &str = "/etc/kubernetes/kprov/apiserver/encryption.yaml";
pub const ETCD_CLIENT_FILES: &str = "/etc/kubernetes/kprov/etcd/";
/// What the `bridge` network knows of the other nodes.
pub const PEERS: &str = "/etc/kubernetes/kprov/network/peers";
pub const ETCD_MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
pub const ETCD_CA: &str = "/etc/kubernetes/pki/etcd/ca.crt";
pub const MANIFESTS: &str = "/etc/kubernetes/manifests/";
pub const API_SERVER_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
pub const PKI: &str = "/etc/kubernetes/pki/";
pub const CA: &str = "/etc/kubernetes/pki/ca.crt";
pub const API_SERVER_CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver.crt";
pub const CA_KEY: &str = "/etc/kubernetes/pki/ca.key";
/// On control planes while CAs are rotated: both pairs of each. It lies with the keys, so that backups hold it.
pub const ROTATION: &str = "/etc/kubernetes/pki/rotation.json";
pub const STAGED_ROTATION: &str = "/var/lib/kprov/seed/pki/rotation.json";
/// The first certificate of `CA`, while that holds two.
pub const SIGNING_CA: &str = "/etc/kubernetes/pki/signing-ca.pem";
pub const RESOLV_CONF: &str = "/etc/resolv.conf";
/// systemd-resolved's list of real name servers, as opposed to its stub.
pub const RESOLVED_UPLINK: &str = "/run/systemd/resolve/resolv.conf";

/// The note that something must be restarted.
pub fn pending(name: &str) -> String {
    format!("{PENDING}{name}")
}
