//! Everything particular to kubeadm: its configuration as data, and the tasks that run it.

pub mod address;
pub mod backup;
mod check;
pub mod config;
pub mod corefile;
pub mod defaults;
pub mod dns_pods;
pub mod drain;
pub mod encryption;
pub mod endpoint;
pub mod etcd;
pub mod images;
mod immutable;
pub mod join_token;
pub mod leaders;
pub mod manifests;
pub mod phases;
pub mod pki;
pub mod removed_apis;
pub mod renewal;
pub mod restart;
pub mod route;
pub mod scripts;
pub mod static_pod;
pub mod tasks;
pub mod validation;
pub mod version;

pub use check::check;
pub use immutable::check as check_immutable;
