//! Asking for a password on the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::{clean, to_stderr};

/// Echo goes off before the question shows. The prompts of console and rpassword do it after, so they drop or
/// show an answer that comes at once, as one from `expect` does.
pub fn ask(question: &str) -> io::Result<String> {
    let _turn = super::capture::turn_to_ask();
    let terminal = File::open("/dev/tty")?;
    let usual = tcgetattr(&terminal)?;
    let mut hidden = usual.clone();
    hidden.local_modes = (usual.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    tcsetattr(&terminal, OptionalActions::Flush, &hidden)?;
    to_stderr(&clean(question));
    let answer = BufReader::new(&terminal).lines().next();
    tcsetattr(&terminal, OptionalActions::Now, &usual)?;
    answer.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}
