//! What an upload sends, described so that it never has to be in memory whole.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::rc::Rc;

use aws_lc_rs::digest;

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::bundle::Bundle;

#[derive(Clone, Debug, Default)]
pub struct Payload {
    /// For messages.
    pub name: String,
    pub parts: Vec<Part>,
    /// If the content has another, reading fails short of its end.
    pub sha256: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Part {
    Bytes(Vec<u8>),
    File(Stretch),
    Stream(Rc<dyn Source>),
}

/// Content that is made as it is read, such as a backup that is decrypted on its way.
pub trait Source: std::fmt::Debug {
    fn size(&self) -> u64;
    fn reader(&self) -> io::Result<Box<dyn Read>>;
}

impl Part {
    fn size(&self) -> io::Result<u64> {
        Ok(match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File(stretch) => stretch.open()?.limit(),
            Self::Stream(source) => source.size(),
        })
    }
}

/// A stretch of a file on the operator's machine.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub path: PathBuf,
    pub offset: u64,
    /// With none, all that follows the offset.
    pub length: Option<u64>,
}

impl Stretch {
    pub fn whole(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), offset: 0, length: None }
    }

    pub fn open(&self) -> io::Result<io::Take<std::fs::File>> {
        let mut file = std::fs::File::open(&self.path)?;
        let rest = file.metadata()?.len().saturating_sub(self.offset);
        file.seek(io::SeekFrom::Start(self.offset))?;
        Ok(file.take(self.length.unwrap_or(rest)))
    }
}

impl From<Stretch> for Payload {
    fn from(stretch: Stretch) -> Self {
        Self { name: stretch.path.display().to_string(), parts: vec![Part::File(stretch)], sha256: None }
    }
}

impl Payload {
    /// A reader of all the parts in turn, and their size.
    pub fn open(&self) -> io::Result<(impl Read + '_, u64)> {
        let size = self.parts.iter().map(Part::size).sum::<io::Result<u64>>()?;
        let content = Reader { rest: self.parts.iter(), current: Box::new(io::empty()) };
        let check = self.sha256.as_deref().map(|wanted| (digest::Context::new(&digest::SHA256), wanted));
        Ok((Checked { content: content.take(size), check }, size))
    }
}

struct Checked<'a> {
    content: io::Take<Reader<'a>>,
    /// What was read so far, and the SHA-256 that all of it must have.
    check: Option<(digest::Context, &'a str)>,
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        self.check.iter_mut().for_each(|(so_far, _)| so_far.update(&buffer[..count]));
        let at_end = self.check.take_if(|_| self.content.limit() == 0);
        match at_end.map(|(all, wanted)| (hex::encode(all.finish()), wanted)) {
            Some((sum, wanted)) if sum != wanted => {
                Err(io::Error::other(format!("its checksum is {sum}, but should be {wanted}")))
            }
            _ => Ok(count),
        }
    }
}

/// Opens one part at a time, since an image archive may have hundreds.
struct Reader<'a> {
    rest: std::slice::Iter<'a, Part>,
    current: Box<dyn Read + 'a>,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.current = match self.rest.next() {
                None => return Ok(0),
                Some(Part::Bytes(bytes)) => Box::new(bytes.as_slice()),
                Some(Part::File(stretch)) => Box::new(stretch.open()?),
                Some(Part::Stream(source)) => source.reader()?,
            };
        }
    }
}

/// Content whose checksum has been verified.
#[derive(Clone, Debug)]
pub struct Blob {
    pub stretch: Stretch,
    pub sha256: String,
}

impl Bundle {
    pub fn blob(&self, sha256: &str) -> Option<Blob> {
        let (offset, length) = *self.places.get(sha256)?;
        let stretch = Stretch { path: self.path.clone(), offset, length: Some(length) };
        Some(Blob { stretch, sha256: sha256.into() })
    }

    pub fn file(&self, name: &str) -> Result<Blob> {
        self.index.files.get(name).and_then(|sum| self.blob(sum)).ok_or_else(|| self.lacks(name))
    }

    pub fn lacks(&self, what: &str) -> Diagnostic {
        Diagnostic::new(format!("{} lacks {what}", self.path.display()))
            .hint("make the bundle again from this inventory, with each host's `architecture` set")
    }
}

impl Payload {
    /// Adds a file to a tar that is streamed. The reader takes the end of its input for the archive's.
    pub fn add_to_tar(&mut self, name: &str, content: Part) -> Result<()> {
        let size = content.size().context(format!("cannot read {}", self.name))?;
        let mut header = tar::Header::new_ustar();
        header.set_path(name).context(format!("cannot send {name}"))?;
        header.set_size(size);
        header.set_mode(0o644);
        header.set_cksum();
        let padding = vec![0; (size.next_multiple_of(512) - size) as usize];
        self.parts.extend([Part::Bytes(header.as_bytes().to_vec()), content, Part::Bytes(padding)]);
        Ok(())
    }
}
