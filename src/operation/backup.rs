//! `etcd backup`. It leaves only its time on the host, and takes no lock, so that it also works beside another run.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::path::Path;
use std::thread::{self, JoinHandle};

use super::{Pipeline, Result, bad_input};
use crate::crypto;
use crate::diagnostic::{self, Context, Diagnostic};
use crate::engine::Scope;
use crate::facts::paths;
use crate::inventory::values::Recipient;
use crate::kubeadm::backup;
use crate::kubeadm::backup::age;
use crate::kubeadm::backup::file::Backup;
use crate::shell::Script;

/// `stored` is the path of a backup on the host, to fetch in place of a new one.
pub async fn fetch(
    pipeline: &Pipeline<'_>,
    scope: &Scope<'_>,
    stored: Option<&str>,
    out: &mut impl Write,
) -> Result<()> {
    let (fleet, surveyed) = pipeline.survey_cluster(scope).await?;
    let planes =
        surveyed.survey.control_plane_machines().filter(|plane| plane.is_selected() && plane.facts.is_node());
    let none = || bad_input(Diagnostic::new("--limit selects no control plane that answers"));
    let plane = planes.min_by_key(|plane| !plane.is_lead()).ok_or_else(none)?;

    pipeline.phase("backup");
    let session = fleet.session(plane.name())?;
    if let Some(path) = stored {
        let sent = session.download(&Script::new("cat --").arg(path), out).await;
        let sent = sent.and_then(|output| output.or_fail("cannot fetch the backup"));
        return Ok(sent.map(drop).map_err(|error| error.on(plane.name()))?);
    }
    let on_host = format!("{}staging/backup-{}.tar", paths::STATE, crypto::random_hex::<4>()?);
    let fetch = async {
        let make = backup::functions(&[]).then(Script::new("make_backup").arg(&on_host));
        session.run_long(&make, backup::DEADLINE).await?.or_fail("cannot take a snapshot of etcd")?;
        let send = Script::new(
            r#"trap 'rm -f "$file"' EXIT; trap 'exit 1' HUP PIPE TERM; cat "$file" && touch "$fetched""#,
        )
        .with("file", &on_host)
        .with("fetched", backup::FETCHED);
        session.download(&send, out).await?.or_fail("cannot fetch the backup")
    };
    fetch
        .await
        .map_err(|error| error.on(plane.name()).or_hint("`kprov status` shows whether etcd has a leader"))?;
    Ok(())
}

/// A backup on its way into a local file. It is checked and encrypted as it passes.
pub struct Arrival {
    pub pipe: PipeWriter,
    /// A `Diagnostic` cannot leave its thread.
    receiver: JoinHandle<Result<Option<Backup>, String>>,
}

impl Arrival {
    /// `path` is the name that the file will get.
    pub fn new(file: File, path: &Path, recipients: Vec<Recipient>) -> diagnostic::Result<Self> {
        let ((mut stream, pipe), path) = (io::pipe().context("cannot make a pipe")?, path.to_owned());
        let receiver = thread::spawn(move || {
            let received = receive(&mut stream, file, &path, &recipients);
            // Or the download would fail with a broken pipe, and hide the cause.
            let _ = io::copy(&mut stream, &mut io::sink());
            received.map_err(|error| error.in_one_line())
        });
        Ok(Self { pipe, receiver })
    }

    /// `None` for a backup that came encrypted, and so could not be checked.
    pub fn finish(self) -> diagnostic::Result<Option<Backup>> {
        drop(self.pipe);
        self.receiver
            .join()
            .unwrap_or_else(|_| Err("cannot check the backup".into()))
            .map_err(Diagnostic::new)
    }
}

fn receive(
    stream: impl Read,
    mut file: File,
    path: &Path,
    recipients: &[Recipient],
) -> diagnostic::Result<Option<Backup>> {
    let unwritable = format!("cannot write {}", path.display());
    let (is_encrypted, mut stream) = age::sniff(stream).context(&unwritable)?;
    if is_encrypted {
        return io::copy(&mut stream, &mut file).context(unwritable).map(|_| None);
    }
    if recipients.is_empty() {
        return Backup::from_stream(Tee(stream, file), path).map(Some);
    }
    let mut encrypting = age::encrypt(file, recipients).context(&unwritable)?;
    let backup = Backup::from_stream(Tee(stream, &mut encrypting), path)?;
    encrypting.finish().context(unwritable)?;
    Ok(Some(backup))
}

/// Writes all that is read.
struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.write_all(&buffer[..count])?;
        Ok(count)
    }
}
