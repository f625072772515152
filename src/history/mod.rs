//! The runs that have changed a cluster: what is recorded of each, and which of them an inventory would undo.

pub mod git;
pub mod lineage;
pub mod run;
pub mod settings;
pub mod store;
#[cfg(test)]
mod tests;
