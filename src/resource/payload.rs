//! What an upload sends, described so that it never has to be in memory whole.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Payload {
    /// For messages.
    pub name: String,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub enum Part {
    #[allow(dead_code)]
    Bytes(Vec<u8>),
    File(Stretch),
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

    pub fn open(&self) -> std::io::Result<std::io::Take<std::fs::File>> {
        use std::io::{Read, Seek};
        let mut file = std::fs::File::open(&self.path)?;
        let rest = file.metadata()?.len().saturating_sub(self.offset);
        file.seek(std::io::SeekFrom::Start(self.offset))?;
        Ok(file.take(self.length.unwrap_or(rest)))
    }
}

impl From<Stretch> for Payload {
    fn from(stretch: Stretch) -> Self {
        Self { name: stretch.path.display().to_string(), parts: vec![Part::File(stretch)] }
    }
}

impl Payload {
    /// A reader of all the parts in turn, and their size.
    pub fn open(&self) -> std::io::Result<(impl std::io::Read + '_, u64)> {
        let mut size = 0;
        for part in &self.parts {
            size += match part {
                Part::Bytes(bytes) => bytes.len() as u64,
                Part::File(stretch) => stretch.open()?.limit(),
            };
        }
        Ok((Reader { rest: self.parts.iter(), current: Box::new(std::io::empty()) }, size))
    }
}

/// Opens one part at a time, since an image archive may have hundreds.
struct Reader<'a> {
    rest: std::slice::Iter<'a, Part>,
    current: Box<dyn std::io::Read + 'a>,
}

impl std::io::Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.current = match self.rest.next() {
                None => return Ok(0),
                Some(Part::Bytes(bytes)) => Box::new(bytes.as_slice()),
                Some(Part::File(stretch)) => Box::new(stretch.open()?),
            };
        }
    }
}
