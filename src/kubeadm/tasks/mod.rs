//! The resources that make a node of a host, and keep it equal to the inventory.

pub mod add_on;
pub mod control_plane;
pub mod enrol;
pub mod finish;
pub mod kubelet;
pub mod rewrite_secrets;
mod serving_names;
mod static_pod;
pub mod stored;

use crate::shell::Script;

/// Runs kubeadm with `config` on its input, and with no proxy of the login's to copy into manifests.
fn kubeadm_with(config: &str, arguments: &[&str]) -> Script {
    let run = r#"printf %s "$config" | env -i PATH="$PATH" kubeadm"#;
    Script::new(run).args(arguments).args(["--config", "/dev/stdin"]).with("config", config)
}
