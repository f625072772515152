//! Kernel modules and parameters: in the running kernel, and in the files read at boot.

mod modules;
mod sysctls;

pub use self::modules::Modules;
pub use self::sysctls::{SYSCTL_CONF, Sysctls};
