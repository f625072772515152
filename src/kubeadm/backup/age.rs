//! Backups that are encrypted with age. They are decrypted as a stream, so no plain copy reaches the operator's disk.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use age::armor::ArmoredReader;
use age::stream::StreamWriter;
use age::{DecryptError, Decryptor, Encryptor, Identity, IdentityFile};

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::read_text;
use crate::inventory::values::Recipient;
use crate::text::joined;

const STARTS: [&[u8]; 2] = [b"age-encryption.org/", b"-----BEGIN AGE "];

/// Says whether the stream is an age file, and gives it back whole.
pub fn sniff(mut stream: impl Read) -> io::Result<(bool, impl Read)> {
    let mut start = Vec::new();
    stream.by_ref().take(32).read_to_end(&mut start)?;
    Ok((STARTS.iter().any(|known| start.starts_with(known)), io::Cursor::new(start).chain(stream)))
}

pub fn is_encrypted(path: &Path) -> Result<bool> {
    let sniffed = File::open(path).and_then(sniff).context(format!("cannot read {}", path.display()));
    Ok(sniffed.map_err(|error| error.hint("check the path"))?.0)
}

/// The file is whole only after the writer's `finish`.
pub fn encrypt<W: Write>(out: W, recipients: &[Recipient]) -> io::Result<StreamWriter<W>> {
    let encryptor = Encryptor::with_recipients(recipients.iter().map(|recipient| &recipient.0 as _));
    encryptor.map_err(io::Error::other)?.wrap_output(out)
}

/// The private keys of `--identity`.
#[derive(Clone, Default)]
pub struct Identities {
    files: Vec<PathBuf>,
    keys: Vec<Arc<dyn Identity + Send + Sync>>,
}

impl Identities {
    pub fn load(files: &[PathBuf]) -> Result<Self> {
        let mut keys = Vec::new();
        for file in files {
            let unfit = format!("{} holds no age identity", file.display());
            let hint = "name a file that `age-keygen` wrote; for one with a passphrase, use --identity <(age -d FILE)";
            let text = joined(read_text(file)?.lines().map(str::trim), "\n");
            let parsed = IdentityFile::from_buffer(text.as_bytes()).context(&unfit);
            match parsed.and_then(|parsed| parsed.into_identities().context(&unfit)) {
                Ok(found) if found.is_empty() => return Err(Diagnostic::new(unfit).hint(hint)),
                Ok(found) => keys.extend(found.into_iter().map(Arc::from)),
                Err(error) => return Err(error.hint(hint)),
            }
        }
        Ok(Self { files: files.into(), keys })
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    fn decrypt(&self, file: File) -> Result<impl Read + use<>, DecryptError> {
        let decryptor = Decryptor::new_buffered(ArmoredReader::new(file))?;
        decryptor.decrypt(self.keys.iter().map(|key| &**key as &dyn Identity))
    }

    /// Fails if the file is encrypted to none of these. A damaged file passes, and fails when it is read.
    pub fn check_fit(&self, path: &Path) -> Result<()> {
        let name = path.display();
        if !is_encrypted(path)? {
            return Ok(());
        }
        if self.is_empty() {
            return Err(Diagnostic::new(format!("{name} is encrypted with age"))
                .hint("add --identity with the file of a recipient's private key"));
        }
        match self.decrypt(File::open(path).context(format!("cannot read {name}"))?) {
            Err(DecryptError::NoMatchingKeys) => {
                let files = joined(self.files.iter().map(|file| file.display()), " or ");
                Err(Diagnostic::new(format!("no identity in {files} decrypts {name}"))
                    .hint("`age-keygen -y FILE` prints an identity's recipient; the backup must have been made for it"))
            }
            _ => Ok(()),
        }
    }

    /// The tar in a backup, whether that is encrypted or not.
    pub fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(match sniff(File::open(path)?)? {
            (true, _) => Box::new(self.decrypt(File::open(path)?).map_err(io::Error::other)?),
            (false, plain) => Box::new(io::BufReader::new(plain)),
        })
    }
}
