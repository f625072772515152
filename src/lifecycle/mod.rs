//! The tasks that a command asks for, and not the inventory: remove, reset, renew, restore and adopt.

pub mod adopt;
pub mod backup_file;
mod key_pair;
pub mod remove;
pub mod renew;
pub mod reset;
pub mod restore;
mod room;
