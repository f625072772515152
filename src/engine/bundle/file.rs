//! Reading and writing the file. Neither holds more than the index in memory.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use crate::crypto;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::bundle::{Bundle, FORMAT, Index};
use crate::resource::payload::Blob;

const INDEX: &str = "bundle.json";
const INDEX_SUM: &str = "bundle.json.sha256";
const BLOBS: &str = "blobs/sha256/";
const MAX_INDEX_BYTES: u64 = 32 << 20;

#[derive(Default)]
struct Entries {
    index: String,
    index_sum: String,
    places: BTreeMap<String, (u64, u64)>,
}

fn entries(path: &Path) -> io::Result<Entries> {
    let (mut archive, mut found) = (tar::Archive::new(std::fs::File::open(path)?), Entries::default());
    for entry in archive.entries()? {
        let entry = entry?;
        let (name, place) =
            (entry.path()?.to_string_lossy().into_owned(), (entry.raw_file_position(), entry.size()));
        match (name.as_str(), name.strip_prefix(BLOBS)) {
            (INDEX, _) => found.index = io::read_to_string(entry.take(MAX_INDEX_BYTES))?,
            (INDEX_SUM, _) => found.index_sum = io::read_to_string(entry.take(64))?,
            (_, Some(sum)) if crypto::sha256_of(entry)? == sum => {
                found.places.extend([(sum.into(), place)]);
            }
            (_, Some(_)) => return Err(io::Error::other(format!("{name} does not have its checksum"))),
            _ => {}
        }
    }
    Ok(found)
}

/// Reads all of the file, and refuses one that is not whole.
pub fn open(path: &Path) -> Result<Bundle> {
    let broken = format!("{} is not a whole bundle", path.display());
    let read = || {
        let Entries { index, index_sum, places } = entries(path).context(&broken)?;
        if crypto::sha256(&index) != index_sum {
            return Err(
                Diagnostic::new(&broken).caused_by("its index is missing or does not have its checksum")
            );
        }
        let index: serde_json::Value = serde_json::from_str(&index).context(&broken)?;
        if index["format"].as_u64() > Some(FORMAT.into()) {
            return Err(Diagnostic::new(format!("{} was made by a newer kprov", path.display()))
                .hint("upgrade kprov"));
        }
        let index: Index = serde_json::from_value(index).context(&broken)?;
        if let Some(missing) = index.sums().iter().find(|sum| !places.contains_key(**sum)) {
            return Err(Diagnostic::new(&broken).caused_by(format!("it lacks {BLOBS}{missing}")));
        }
        Ok(Bundle { path: path.into(), index, places })
    };
    read().map_err(|error| error.or_hint("copy it again, or make a new one with `kprov bundle`"))
}

fn append(
    archive: &mut tar::Builder<impl io::Write>,
    name: &str,
    size: u64,
    content: impl Read,
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o644);
    archive.append_data(&mut header, name, content)
}

/// Nothing is at `path` until all of it is there. Returns the file's SHA-256.
pub fn write(path: &Path, index: &Index, blobs: &[Blob]) -> Result<String> {
    let save = || {
        let path = std::path::absolute(path)?;
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let draft =
            tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(&path))?;
        let mut archive = tar::Builder::new(draft);
        let text = serde_json::to_string_pretty(index)?;
        append(&mut archive, INDEX, text.len() as u64, text.as_bytes())?;
        let sum = format!("{}  {INDEX}\n", crypto::sha256(&text));
        append(&mut archive, INDEX_SUM, sum.len() as u64, sum.as_bytes())?;
        let (by_sum, needed): (BTreeMap<_, _>, _) =
            (blobs.iter().map(|blob| (&*blob.sha256, blob)).collect(), index.sums());
        for (sum, blob) in by_sum.into_iter().filter(|(sum, _)| needed.contains(sum)) {
            let content = blob.stretch.open()?;
            append(&mut archive, &format!("{BLOBS}{sum}"), content.limit(), content)?;
        }
        let draft = archive.into_inner()?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        crypto::sha256_of(std::fs::File::open(&path)?)
    };
    save().context(format!("cannot write {}", path.display()))
}
