//! Reading an inventory as Ansible does. Nothing here runs a program or writes a file.

mod folder;
pub mod groups;
pub mod ini;
pub mod jinja;
pub mod literal;
pub mod node;
mod ranges;
pub mod scope;
pub mod structured;
pub mod vault;
pub mod yaml;

pub use self::folder::Reader;
