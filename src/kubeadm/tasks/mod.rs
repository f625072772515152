//! The resources that make a node of a host, and keep it equal to the inventory.

pub mod add_on;
pub mod certificate_folder;
pub mod cluster_dns;
pub mod control_plane;
pub mod finish;
pub mod foreign_dns;
pub mod init_or_join;
pub mod kubelet;
pub mod maintenance;
pub mod pod_comparison;
pub mod restored;
pub mod rewrite_secrets;
pub mod serving_names;
pub mod spread_dns;
pub mod stored;
pub mod turn;
pub mod upgrade;
