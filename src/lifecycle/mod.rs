//! The tasks that a command asks for, and not the inventory: remove, reset, renew, rotate, restore, defrag and adopt.

pub mod adopt;
pub mod backup_age;
pub mod backup_file;
pub mod defrag;
pub mod keys;
pub mod remove;
pub mod renew;
pub mod reset;
pub mod restore;
mod room;
pub mod rotate_ca;
