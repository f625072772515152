//! Getting a release file onto a host, checked against its makers' checksum.
//!
//! A host downloads for itself where it can. Otherwise the operator's machine
//! downloads once, keeps the file in its cache, and uploads it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::OnceCell;

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::resource::change::Origin;
use crate::secret;
use crate::shell::Script;
use crate::transport::Session;

const DOWNLOAD: Duration = Duration::from_secs(1800);
const MAX_CHECKSUM_BYTES: u64 = 1 << 20;

const CURL: &str = r#"get() { curl -fsSL --connect-timeout 10 --speed-limit 1024 --speed-time 60 "$@"; }"#;
/// Runs what `$@` names, and keeps its output. Nothing is at `$to` unless all of it arrived.
const RECEIVE: &str = r#"mkdir -p "${to%/*}"; part=$to.$$; trap 'rm -f "$part"' EXIT
"$@" >"$part"; got=$(sha256sum <"$part")
[ "${got%% *}" = "$sha" ] || { echo "what arrived does not have the checksum $sha" >&2; exit 1; }
echo "$sha" >"$to.sha256"; mv "$part" "$to""#;

/// A verified file on the operator's machine, and its SHA-256.
type Local = Result<(PathBuf, String)>;

#[derive(Default)]
pub struct Fetcher {
    local: RefCell<HashMap<String, Rc<OnceCell<Local>>>>,
}

/// A checksum file holds one bare sum, or a line for each file.
fn checksum_for(name: &str, listing: &str) -> Result<String> {
    let is_sum = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let lines = listing
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let found = lines.into_iter().find_map(|words| match words[..] {
        [sum] => Some(sum).filter(is_sum),
        [sum, file] if file.rsplit(['/', '*']).next() == Some(name) => Some(sum).filter(is_sum),
        _ => None,
    });
    found
        .map(str::to_lowercase)
        .ok_or_else(|| Diagnostic::new(format!("the checksum file has no SHA-256 for {name}")))
}

fn hash(path: &Path) -> std::io::Result<String> {
    secret::sha256_of(std::fs::File::open(path)?)
}

fn file_name(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}

/// The error's message and cause, which can cross threads.
type Failure = (String, String);

fn failure(message: &str) -> impl Fn(&dyn std::fmt::Display) -> Failure {
    move |cause| (message.to_owned(), cause.to_string())
}

fn in_folder(file: &Path, checksum_file: &Path) -> Result<(PathBuf, String), Failure> {
    let unusable = format!("cannot use {}", file.display());
    let unusable = failure(&unusable);
    let sum = hash(file).map_err(|error| unusable(&error))?;
    if checksum_file.exists() {
        let listing = std::fs::read_to_string(checksum_file).map_err(|error| unusable(&error))?;
        let listed = checksum_for(file_name(&file.to_string_lossy()), &listing)
            .map_err(|error| unusable(&error.message))?;
        if listed != sum {
            return Err(unusable(&format!(
                "its checksum is {sum}, but {} says {listed}",
                checksum_file.display()
            )));
        }
    }
    Ok((file.into(), sum))
}

fn download(url: &str, checksum_url: &str) -> Result<(PathBuf, String), Failure> {
    let failed = format!("cannot download {url}");
    let failed = failure(&failed);
    let config = ureq::Agent::config_builder()
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_global(Some(DOWNLOAD));
    let agent = config.build().new_agent();
    let get = |url: &str| {
        agent
            .get(url)
            .call()
            .map(|response| response.into_body().into_reader())
            .map_err(|error| failed(&error))
    };
    let listing = std::io::read_to_string(get(checksum_url)?.take(MAX_CHECKSUM_BYTES))
        .map_err(|error| failed(&error))?;
    let sum = checksum_for(file_name(url), &listing).map_err(|error| failed(&error.message))?;

    let home = std::env::home_dir().unwrap_or_default().join(".cache");
    let folder = std::env::var_os("XDG_CACHE_HOME").map_or(home, PathBuf::from).join("kprov");
    let cached = folder.join(&sum);
    if hash(&cached).is_ok_and(|found| found == sum) {
        return Ok((cached, sum));
    }
    let mut body = get(url)?;
    let mut save = || {
        std::fs::create_dir_all(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        std::io::copy(&mut body, &mut draft)?;
        match hash(draft.path())? {
            found if found == sum => draft.persist(&cached).map(drop).map_err(|error| error.error),
            found => {
                Err(std::io::Error::other(format!("its checksum is {found}, but its makers list {sum}")))
            }
        }
    };
    save().map_err(|error| failed(&error))?;
    Ok((cached, sum))
}

fn receive(to: &str, sum: &str, source: &[&str]) -> Script {
    Script::new(RECEIVE).over(source).with("to", to).with("sha", sum)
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
    async fn local(&self, origin: &Origin) -> Local {
        let (key, work): (String, Box<dyn FnOnce() -> _ + Send>) = match origin.clone() {
            Origin::Web { url, checksum_url, .. } => {
                (url.clone(), Box::new(move || download(&url, &checksum_url)))
            }
            Origin::Folder { file, checksum_file } => {
                (file.display().to_string(), Box::new(move || in_folder(&file, &checksum_file)))
            }
        };
        let cell = self.local.borrow_mut().entry(key).or_default().clone();
        let run = async || {
            let done = tokio::task::spawn_blocking(work).await.context("the download was cut off")?;
            let hint = "check the version, and `sources.mirror` or `sources.folder`";
            done.map_err(|(message, cause)| {
                Diagnostic::new(message).caused_by(secret::mask(&cause)).hint(hint)
            })
        };
        cell.get_or_init(run).await.clone()
    }

    pub async fn fetch(
        &self,
        session: &Session<'_>,
        origin: &Origin,
        to: &str,
        progress: impl Fn(u64, u64),
    ) -> Result<()> {
        let mut host_said = String::new();
        if let Origin::Web { url, checksum_url, proxy } = origin {
            let Err(error) = on_host(session, url, checksum_url, proxy, to).await else { return Ok(()) };
            host_said = error
                .excerpts
                .iter()
                .flat_map(|excerpt| &excerpt.lines)
                .map(|line| format!("{line}\n"))
                .collect();
        }
        let (file, sum) =
            self.local(origin).await.map_err(|error| error.quoting("the host's own try", &host_said))?;
        let output = session
            .feed(
                &crate::resource::payload::Stretch::whole(&file).into(),
                &receive(to, &sum, &["cat"]),
                progress,
            )
            .await?;
        output.or_fail(format!("cannot upload {}", file.display())).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_right_line_of_a_checksum_file_is_taken() {
        let (a, b) = ("a".repeat(64), "B".repeat(64));
        let signed =
            format!("-----BEGIN PGP SIGNED MESSAGE-----\r\n{a}  runc.amd64.asc\r\n{b} *dist/runc.amd64\r\n");

        assert_eq!(checksum_for("runc.amd64", &signed).unwrap(), "b".repeat(64));
        assert_eq!(checksum_for("kubeadm", &a).unwrap(), a);
        assert!(checksum_for("runc.arm64", &signed).is_err());
    }
}
