//! A bundle: everything that an offline install needs, in one tar.
//!
//! `bundle.json` is the index and `bundle.json.sha256` its checksum. Every other
//! entry is `blobs/sha256/SUM`, so each is checked by its own name.

mod contents;
mod file;
mod push;

pub use self::contents::{Contents, check_complete};
pub use self::file::{open, write};
pub use self::push::push;
