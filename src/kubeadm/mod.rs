//! Everything particular to kubeadm: its configuration as data, and the tasks that run it.

mod check;
pub mod config;
pub mod encryption;
pub mod images;
mod immutable;
pub mod phases;
pub mod tasks;

pub use check::check;
pub use immutable::check as check_immutable;
