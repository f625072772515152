//! SSH: one connection to each host, and root's shell on it.

mod channel;
mod connect;
mod credentials;
mod known_hosts;
mod root_shell;
mod session;

pub use self::channel::Process;
pub use self::connect::{Connector, NewHostKeys};
pub use self::session::{SHORT, Session};
