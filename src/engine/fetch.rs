//! Getting a release file onto a host, checked against its makers' checksum.
//!
//! A host downloads for itself where it can. Otherwise the operator's machine
//! downloads once, keeps the file in its cache, and uploads it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::supply::{self, checksum_for, file_name};
use crate::diagnostic::Result;
use crate::inventory::host::Host;
use crate::resource::change::Origin;
use crate::resource::payload::{Blob, Stretch};
use crate::shell::Script;
use crate::transport::Session;

const DOWNLOAD: Duration = Duration::from_secs(1800);

const CURL: &str = r#"get() { curl -fsSL --connect-timeout 10 --speed-limit 1024 --speed-time 60 "$@"; }"#;
/// Runs what `$@` names, and keeps its output. Nothing is at `$to` unless all of it arrived.
const RECEIVE: &str = r#"mkdir -p "${to%/*}"; part=$to.$$; trap 'rm -f "$part"' EXIT; trap 'exit 1' HUP PIPE TERM
"$@" >"$part"; got=$(sha256sum <"$part")
[ "${got%% *}" = "$sha" ] || { echo "what arrived does not have the checksum $sha" >&2; exit 1; }
echo "$sha" >"$to.sha256"; mv "$part" "$to""#;

#[derive(Default)]
pub struct Fetcher {
    local: RefCell<HashMap<String, Rc<OnceCell<Result<Blob>>>>>,
}

fn receive(to: &str, sum: &str, source: &[&str]) -> Script {
    Script::new(RECEIVE).over(source).with("to", to).with("sha", sum)
}

/// For a node that has nobody to read the checksum file for it.
pub fn receive_at_boot(url: &str, checksum_url: &str, to: &str) -> Script {
    let sum = r#"sha=$(get --retry 8 "$sums" | tr -d '\r' | awk -v name="${url##*/}" '{ file = $2; sub(/.*[*\/]/, "", file) } length($1) == 64 && (NF == 1 || file == name) { print tolower($1); exit }')
set -- get --retry 8 "$url""#;
    Script::new(CURL)
        .then(Script::new(sum))
        .then(Script::new(RECEIVE))
        .with("url", url)
        .with("sums", checksum_url)
        .with("to", to)
}

async fn on_host(
    session: &Session<'_>,
    url: &str,
    checksum_url: &str,
    proxy: &Script,
    to: &str,
) -> Result<()> {
    let curl = || proxy.clone().then(Script::new(CURL));
    let listing =
        session.run_long(&curl().then(Script::new("get --max-time 60").arg(checksum_url)), DOWNLOAD).await?;
    let sum = checksum_for(file_name(url), &listing.or_fail("no checksum")?.text())?;
    let fetch = curl().then(receive(to, &sum, &["get", url]));
    session.run_long(&fetch, DOWNLOAD).await?.or_fail("no file").map(drop)
}

impl Fetcher {
    async fn local(&self, host: &Host, origin: &Origin) -> Result<Blob> {
        let key = match origin {
            Origin::Web { url, .. } => url.clone(),
            Origin::Folder { file, .. } => file.display().to_string(),
            Origin::Bundle(blob) => return blob.clone(),
        };
        let cell = self.local.borrow_mut().entry(key).or_default().clone();
        cell.get_or_init(|| supply::program(host, origin)).await.clone()
    }

    pub async fn fetch(
        &self,
        session: &Session<'_>,
        host: &Host,
        origin: &Origin,
        to: &str,
        progress: impl Fn(u64, u64),
    ) -> Result<()> {
        let mut host_said = String::new();
        if let Origin::Web { url, checksum_url, proxy } = origin {
            let Err(error) = on_host(session, url, checksum_url, proxy, to).await else { return Ok(()) };
            host_said = error.quoted();
        }
        let upload = async |blob: Blob| {
            let failed = format!("cannot upload {}", blob.stretch.path.display());
            let output =
                session.feed(&blob.stretch.into(), &receive(to, &blob.sha256, &["cat"]), &progress).await?;
            output.or_fail(failed).map(drop)
        };
        // The host checks it anyway. Only if that fails is it read here too, to tell a bad file from a bad upload.
        if let Origin::Folder { file, checksum_file } = origin
            && let Some(sha256) = supply::listed_checksum(file, checksum_file)?
        {
            let Err(error) = upload(Blob { stretch: Stretch::whole(file), sha256 }).await else {
                return Ok(());
            };
            return self.local(host, origin).await.and(Err(error));
        }
        upload(
            self.local(host, origin)
                .await
                .map_err(|error| error.quoting("the host's own try", &host_said))?,
        )
        .await
    }
}
