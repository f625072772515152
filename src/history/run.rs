//! The record of one command that changed hosts.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::git::Revision;
use super::settings::Edit;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::limits::MAX_INCLUDED_BYTES;
use crate::text::{gzip, joined};

pub const FORMAT: u32 = 1;
const MAX_BYTES: usize = 256 << 10;
/// Of the command and of the message, in a line of a table or a lock.
const BRIEF_CHARS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// It is still at work, or was killed.
    #[default]
    Unfinished,
    Succeeded,
    /// It ended with status 3, and left work for another run.
    Paused,
    Interrupted,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub format: u32,
    pub id: String,
    /// Above that of every run that this one saw, since operators' clocks differ.
    pub order: u64,
    pub started: String,
    pub ended: Option<String>,
    pub who: String,
    /// A digest of `who` and the inventory's folder, which tells an operator's own edits from a colleague's.
    pub checkout: String,
    pub command: String,
    pub kprov: String,
    pub git: Option<Revision>,
    pub message: Option<String>,
    pub outcome: Ending,
    pub changes: usize,
    /// Whether it brought the cluster to its inventory. Other commands leave edits pending.
    pub applies: bool,
    /// How its settings differ from those of the run that applied before it.
    pub edits: Vec<Edit>,
    pub edits_left_out: usize,
    /// JSON, in gzip and base64.
    pub packed_settings: Option<String>,
}

pub fn pack(settings: &Value) -> String {
    BASE64_STANDARD.encode(gzip(&settings.to_string()))
}

/// On one line, and cut short.
pub fn brief(text: &str) -> String {
    let line =
        joined(text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()), " ");
    match line.char_indices().nth(BRIEF_CHARS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

impl Run {
    pub fn settings(&self) -> Result<Value> {
        let too_large = || Diagnostic::new(format!("the settings of run {} were too large to keep", self.id));
        let unreadable = format!("cannot read the settings of run {}", self.id);
        let packed = self.packed_settings.as_ref().ok_or_else(too_large)?;
        let zipped = BASE64_STANDARD.decode(packed).context(&unreadable)?;
        let text = flate2::read::GzDecoder::new(&*zipped).take(4 * MAX_INCLUDED_BYTES as u64);
        serde_json::from_reader(std::io::BufReader::new(text)).context(&unreadable)
    }

    pub fn bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Leaves out what would make the record too large. The edits go first, since the next run's need the settings.
    pub fn bounded(mut self) -> Self {
        self.packed_settings.take_if(|packed| packed.len() > MAX_BYTES * 3 / 4);
        while !self.edits.is_empty() && self.bytes().len() > MAX_BYTES {
            self.edits_left_out += self.edits.drain(self.edits.len() / 2..).count();
        }
        self
    }

    /// Such as "run 1f2e3d4c by ada@desk at 2026-05-04T10:00:00Z (CHG-1234)".
    pub fn title(&self) -> String {
        let message = self.message.as_ref().map(|message| format!(" ({})", brief(message)));
        format!("run {} by {} at {}{}", self.id, self.who, self.started, message.unwrap_or_default())
    }

    /// What its locks say of it.
    pub fn as_holder(&self) -> String {
        let parts = [
            Some(brief(&self.who)),
            Some(format!("run {}", self.id)),
            Some(format!("`{}`", brief(&self.command))),
            self.git.as_ref().map(|revision| format!("commit {}", revision.label())),
            self.message.as_ref().map(|message| format!("\"{}\"", brief(message))),
            Some(format!("kprov {}", self.kprov)),
        ];
        joined(parts.into_iter().flatten(), ", ")
    }

    pub fn holds(&self, lock: &str) -> bool {
        lock.contains(&format!(", run {}, ", self.id))
    }
}
