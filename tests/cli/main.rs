//! The commands that reach no host, with the real kubeadm and containerd as judges of what they render.
#![allow(clippy::unwrap_used, clippy::panic)]

mod add_ons;
mod any_text;
mod backups;
mod check;
mod cidrs;
mod conflicts;
mod containerd;
mod crio;
mod dns;
mod editors;
mod etcd_layouts;
mod host_settings;
mod includes;
mod kubeadm;
mod layers;
mod layout;
mod limits;
mod manual;
mod patches;
mod playbooks;
mod production;
mod project;
mod removed;
mod saved_files;
mod secrets;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod teams;
mod versions;
mod vocabulary;
