//! What gather.sh finds on a host: one field for each of its `has` lines.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Features {
    pub systemd: bool,
    pub cgroup2: bool,
    pub apparmor: bool,
    /// SELinux is enforcing.
    pub selinux: bool,
    pub firewalld: bool,
    pub ufw: bool,
    pub ca_certificates: bool,
    /// The ways in which the `bridge` network may be set up.
    pub vxlan: bool,
    pub wireguard: bool,
    pub direct_routes: bool,
    /// etcd's folder is a file system of its own, and still empty.
    pub etcd_disk: bool,
    pub etcd_data: bool,
    /// etcd's data holds a cluster of kubeadm's.
    pub etcd_objects: bool,
    pub kubelet_conf: bool,
    pub bootstrap_kubelet_conf: bool,
    pub several_sa_keys: bool,
    /// kubespray's local load balancer, which is nginx or haproxy.
    pub balancer_pod: bool,
    pub nginx_proxy: bool,
    pub backups: bool,
    pub read_only_bin_dir: bool,
    /// The folder for FlexVolume drivers is missing, and cannot be made.
    pub no_room_for_flexvolumes: bool,
}
