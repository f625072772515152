//! SSH: one connection to each host, and root's shell on it.

mod channel;
mod connect;
mod credentials;
mod dial;
pub mod hop;
mod host_keys;
mod identities;
pub mod known_hosts;
mod link;
pub mod options;
mod parting;
mod prompts;
mod revocation;
pub mod root_shell;
mod route;
mod session;

pub use self::channel::Process;
pub use self::connect::{Connector, NewHostKeys, Unreached};
pub use self::link::timed_out;
pub use self::parting::PartingShell;
pub use self::prompts::AskSecret;
pub use self::root_shell::prelude;
pub use self::session::{SHORT, Session};
