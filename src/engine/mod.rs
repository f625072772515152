//! The only part that reaches hosts: it gathers facts, runs probes and carries changes out.

mod archives;
pub mod bundle;
pub mod etcd;
pub mod event;
mod execute;
mod fetch;
pub mod fleet;
mod limits;
mod lock;
mod observing;
pub mod procedure;
mod reboot;
mod reconcile;
mod schedule;
pub mod supply;
mod surveying;

pub use self::archives::archived_images;
pub use self::execute::write_script;
pub use self::fetch::receive_at_boot;
pub use self::lock::{held_by_another, with_locks};
pub use self::observing::{check_local_files, observe};
pub use self::reconcile::Consent;
pub use self::schedule::{Outcome, Stop, apply};
pub use self::surveying::{Scope, Surveyed, survey};
