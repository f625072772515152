//! Getting a release file onto a host, checked against its makers' checksum or the inventory's.
//!
//! A host downloads for itself where it can. Otherwise the operator's machine
//! downloads once, keeps the file in its cache, and uploads it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::supply::{self, checksum_for};
use crate::diagnostic::{Context, Result};
use crate::inventory::Host;
use crate::resource::change::{Checksum, Origin};
use crate::resource::payload::{Blob, Payload, Stretch};
use crate::shell::Script;
use crate::transport::Session;

/// A download that stalls ends long before this.
const DOWNLOAD: Duration = Duration::from_secs(6 * 3600);

const BEGIN: &str =
    r#"mkdir -p "${to%/*}"; part=$to.$$; trap 'rm -f "$part"' EXIT; trap 'exit 1' HUP PIPE TERM"#;
const DOWNLOADED: &str = include_str!("sh/receive_download.sh");
/// kprov hashes what it sends, and holds the end of a wrong file back. So the host need not read it all again.
const UPLOADED: &str = include_str!("sh/receive_upload.sh");
const KEEP: &str = r#"echo "$sha" >"$to.sha256"; mv "$part" "$to""#;

#[derive(Default)]
pub struct Fetcher {
    local: RefCell<HashMap<Wanted, Rc<OnceCell<Result<Blob>>>>>,
}

/// A file's place and its pinned checksum, in which hosts may differ.
type Wanted = (String, Option<String>);

/// Nothing is at `to` unless all of it arrived. The script needs `$sha`.
fn receive(to: &str, arrival: &'static str) -> Script {
    Script::new(BEGIN).then(Script::new(arrival)).then(KEEP).with("to", to)
}

/// Defines `get`, and `show URL`.
fn downloader(pauses: &str) -> Script {
    let show =
        r#"show() (file=$(mktemp); trap 'rm -f "$file"' EXIT; get "$1" "$file" && head -c 1048576 "$file")"#;
    sh!("download").then(Script::new(show)).with("pauses", pauses)
}

/// For a node that has nobody to read the checksum file for it, or to download in its place.
pub fn receive_at_boot(url: &str, checksum: &Checksum<String>, to: &str) -> Script {
    let look_up = r#"sha=$(show "$sums" | tr -d '\r' | awk -v name="$listed" '{ file = $2; sub(/.*[*\/]/, "", file) } length($1) == 64 && (NF == 1 || file == name) { print tolower($1); exit }')"#;
    let downloader = downloader("1 2 4 8 16 32 64 128");
    let start = match checksum {
        Checksum::Pinned(sum) => downloader.with("sha", sum),
        Checksum::Listed { at, name } => {
            downloader.then(Script::new(look_up)).with("sums", at).with("listed", name)
        }
    };
    start.then(receive(to, DOWNLOADED)).with("is_patient", 1).with("url", url)
}

async fn on_host(
    session: &Session<'_>,
    url: &str,
    checksum: &Checksum<String>,
    proxy: &Script,
    to: &str,
) -> Result<()> {
    let curl = || proxy.clone().then(downloader("1 2 4 8 16"));
    let sum = match checksum {
        Checksum::Pinned(sum) => sum.clone(),
        Checksum::Listed { at, name } => {
            let listing = session.run_long(&curl().then(Script::new("show").arg(at)), DOWNLOAD).await?;
            checksum_for(name, &listing.or_fail("no checksum")?.text())?
        }
    };
    let fetch = curl().then(receive(to, DOWNLOADED)).with("url", url).with("sha", sum);
    session.run_long(&fetch, DOWNLOAD).await?.or_fail("no file").map(drop)
}

impl Fetcher {
    async fn local(&self, host: &Host, origin: &Origin) -> Result<Blob> {
        let place = match origin {
            Origin::Web { url, .. } => url.clone(),
            Origin::Folder { file, .. } => file.display().to_string(),
            Origin::Bundle(blob) => return blob.clone(),
        };
        let key = (place, origin.pinned_checksum().map(String::from));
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
        if let Origin::Web { url, checksum, proxy } = origin {
            let Err(error) = on_host(session, url, checksum, proxy, to).await else { return Ok(()) };
            host_said = error.quoted();
        }
        let upload = async |Blob { stretch, sha256 }| {
            let path = stretch.path.display().to_string();
            let size = stretch.open().context(format!("cannot read {path}"))?.limit();
            let script = receive(to, UPLOADED).with("size", size).with("sha", &sha256);
            let payload = Payload { sha256: Some(sha256), ..stretch.into() };
            session
                .feed(&payload, &script, &progress)
                .await?
                .or_fail(format!("cannot upload {path}"))
                .map(drop)
        };
        // The upload checks it. Only if that fails is it read again, for an error that names the checksum file.
        if let Origin::Folder { file, checksum } = origin
            && let Some(sha256) = supply::expected_in_folder(checksum)?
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
