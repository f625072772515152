//! The add-ons whose content is on the operator's machine.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{AddOn, Content, MAX_BYTES, Source, object};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::inventory::read_text;

/// The files below `folder` in a fixed order, without those of version control and editors.
fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !name.starts_with('.') || name == ".helmignore"
    };
    let mut files = Vec::new();
    let mut bytes = 0;
    for entry in walkdir::WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown)
    {
        let entry = entry.context(format!("cannot read {}", folder.display()))?;
        if entry.file_type().is_file() {
            bytes += entry.metadata().map_or(0, |file| file.len());
            files.push(entry.into_path());
        }
        if bytes > MAX_BYTES {
            return Err(Diagnostic::new(format!("{} is larger than the limit of 32 MiB", folder.display())));
        }
    }
    Ok(files)
}

fn manifests(path: &Path) -> Result<Content> {
    let is_manifest = |file: &PathBuf| {
        file == path
            || file
                .extension()
                .is_some_and(|end| ["yaml", "yml", "json"].iter().any(|one| end.eq_ignore_ascii_case(one)))
    };
    let mut objects = Vec::new();
    for file in files_below(path)?.into_iter().filter(is_manifest) {
        objects.extend(object::parse(&read_text(&file)?, &file.display().to_string())?);
    }
    if objects.is_empty() {
        return Err(Diagnostic::new(format!("{} holds no object", path.display()))
            .hint("name a manifest, or a folder with .yaml, .yml or .json files"));
    }
    Ok(Content::Objects(objects))
}

/// With no times or owners, so that the same files give the same bytes on every workstation.
fn pack(folder: &Path, files: &[PathBuf]) -> std::io::Result<Vec<u8>> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for file in files {
        let (bytes, mut header) = (std::fs::read(file)?, tar::Header::new_gnu());
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        let name = Path::new("chart").join(file.strip_prefix(folder).unwrap_or(file));
        archive.append_data(&mut header, name, bytes.as_slice())?;
    }
    archive.into_inner()?.finish()
}

fn chart(path: &Path) -> Result<Content> {
    let not_a_chart = || {
        Diagnostic::new(format!("{} is not a chart", path.display()))
            .hint("name a folder with Chart.yaml, a .tgz or an oci:// address, or add `repository`")
    };
    let (files, unreadable) = (
        files_below(path).map_err(|error| error.or_hint("for a chart's name, add `repository`"))?,
        format!("cannot read {}", path.display()),
    );
    if path.is_file() {
        let archive = std::fs::read(path).context(unreadable)?;
        flate2::read::GzDecoder::new(archive.as_slice()).read(&mut [0]).map_err(|_| not_a_chart())?;
        return Ok(Content::Chart { archive, is_packaged: true });
    }
    if !files.contains(&path.join("Chart.yaml")) {
        return Err(not_a_chart());
    }
    Ok(Content::Chart { archive: pack(path, &files).context(unreadable)?, is_packaged: false })
}

impl AddOn {
    /// `NotLoaded` for one that has to be downloaded.
    pub fn local_content(&self) -> Result<Content> {
        match &self.source {
            Source::Inline(objects) => Ok(Content::Objects(objects.clone())),
            Source::Files(path) => manifests(path),
            Source::LocalChart(path) => chart(path),
            _ => Ok(Content::NotLoaded),
        }
    }
}
