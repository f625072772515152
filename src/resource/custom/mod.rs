//! The resources of an operator's own playbook.

pub mod command;
pub mod file;
pub mod mount;
pub mod package;
pub mod service;
pub mod template;
