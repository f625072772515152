//! SSH: one connection to each host, and root's shell on it.

mod channel;
mod connect;
mod credentials;
mod dial;
mod hop;
mod host_keys;
mod identities;
mod known_hosts;
mod link;
mod options;
mod prompts;
mod root_shell;
mod route;
mod session;

pub use self::channel::Process;
pub use self::connect::{Connector, NewHostKeys, Unreached};
pub use self::prompts::AskSecret;
pub use self::root_shell::{PRELUDE, timed_out};
pub use self::session::{SHORT, Session};
