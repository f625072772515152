//! `kubeconfig`, and the file that it writes.

mod merge;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};

use self::merge::{Merge, Names};
use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::{self, items};
use crate::inventory::values::{Endpoint, Url};
use crate::inventory::{Inventory, read_text};
use crate::operation::bad_input;
use crate::operation::kubeconfig::address::Address;
use crate::operation::kubeconfig::{Issuer, Person};
use crate::report::{self, clean, table};
use crate::shell::quote;
use crate::text::joined;

const WORKING_DAY: Duration = Duration::from_secs(8 * 3600);

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    pub remote: Remote,
    /// Where to write it, with mode 0600, or `-` for stdout [default: CLUSTER.kubeconfig, or CLUSTER-USER.kubeconfig]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Issue a client certificate for this user, in place of the admin's
    #[arg(long, value_name = "NAME", value_parser = name)]
    user: Option<String>,
    /// A group of that user's; may be repeated
    #[arg(long, requires = "user", value_parser = group)]
    group: Vec<String>,
    /// How long that certificate lasts, such as 30m or 90d; it cannot be revoked [default: 8h]
    #[arg(long, value_name = "DURATION", requires = "user", value_parser = lifetime)]
    valid_for: Option<Duration>,
    /// Add it to the files of $KUBECONFIG, or to ~/.kube/config
    #[arg(long, conflicts_with = "out")]
    merge: bool,
    /// The name of the merged context, and of its cluster and user [default: USER@CLUSTER]
    #[arg(long, value_name = "NAME", requires = "merge", conflicts_with = "out", value_parser = name)]
    context: Option<String>,
    /// Where kubectl finds the API, such as a public address or the end of a tunnel
    #[arg(long, value_name = "HOST[:PORT]", value_parser = server)]
    server: Option<Endpoint>,
    /// A proxy for kubectl, such as socks5://localhost:1080
    #[arg(long, value_name = "URL", value_parser = proxy)]
    proxy_url: Option<String>,
    /// Write none, but list those that were handed out and have not expired
    #[arg(long, conflicts_with_all = ["out", "user", "group", "valid_for", "merge", "context", "server", "proxy_url"])]
    list: bool,
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_sound = (1..=256).contains(&text.len()) && text.trim() == text && !text.contains(char::is_control);
    is_sound.then(|| text.into()).ok_or("write one line of at most 256 bytes, with no space at its ends")
}

fn group(text: &str) -> Result<String, &'static str> {
    // A comma belongs only in a name as LDAP has them.
    match text.contains(',') && !text.contains('=') {
        true => Err("repeat --group for each group"),
        false => name(text),
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    // To humantime, M is a month.
    let parsed = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
    parsed.filter(|time| time.as_secs() >= 60).ok_or("write at least a minute, as in 30m, 8h or 90d")
}

fn server(text: &str) -> Result<Endpoint, &'static str> {
    let bare = text.strip_prefix("https://").unwrap_or(text).trim_end_matches('/');
    Endpoint::try_from(bare.to_owned()).map_err(|_| "write it as api.example.com:6443")
}

fn proxy(text: &str) -> Result<String, &'static str> {
    let checked = Url::try_from(text.replacen("socks5://", "http://", 1));
    checked
        .map(|_| text.into())
        .map_err(|_| "write a socks5://, http:// or https:// address, with no password")
}

enum Destination {
    Stdout,
    File(PathBuf),
    Merged(Merge),
}

impl Arguments {
    fn destination(&self, cluster: &str, address: &Address) -> Result<Destination> {
        if self.merge {
            let names = Names::new(cluster, self.user.as_deref(), self.context.as_deref());
            return Merge::new(merge::files()?, names, address.is_given()).map(Destination::Merged);
        }
        let is_plain = |c: char| c.is_alphanumeric() || "-_.@".contains(c);
        let suffix = self.user.iter().map(|user| format!("-{}", user.replace(|c| !is_plain(c), "_")));
        let standard = || format!("{cluster}{}.kubeconfig", joined(suffix, "")).into();
        match self.out.clone().unwrap_or_else(standard) {
            out if out == Path::new("-") => Ok(Destination::Stdout),
            out => {
                refuse_to_lose(&out, cluster)?;
                writable(&out).context(format!("cannot write {}", out.display())).map(Destination::File)
            }
        }
    }
}

pub async fn run(arguments: &Arguments) -> CommandResult {
    let remote = &arguments.remote;
    let (inventory, _) = load(&remote.local.inventory)?;
    if arguments.list {
        return list(remote, &inventory).await;
    }
    let address = Address { server: arguments.server.clone(), proxy_url: arguments.proxy_url.clone() };
    let destination = arguments.destination(&inventory.cluster.name, &address).map_err(bad_input)?;
    let person = arguments.user.clone().map(|user| Person {
        user,
        groups: arguments.group.clone(),
        valid_for: arguments.valid_for.unwrap_or(WORKING_DAY),
    });
    if arguments.group.iter().any(|group| group == "system:masters") {
        let warning = Diagnostic::new("system:masters bypasses RBAC, so nothing can take this access away");
        report::warn(&warning.hint("use a group of your own, and bind it to the role cluster-admin"));
    }

    let console = Console::for_reading(remote);
    let pipeline = console.pipeline();
    let issuer = Issuer::first(&pipeline, &inventory, &remote.whoever_answers(&inventory)?.selected).await?;
    let cluster = issuer.cluster(&pipeline, &address).await?;
    if let Destination::Merged(merge) = &destination {
        merge.check(&cluster).map_err(bad_input)?;
    }
    let config = issuer.hand_out(&pipeline, cluster, person.as_ref()).await?;

    let json = remote.local.wants_json();
    let (result, next) = match destination {
        Destination::Stdout => {
            report::to_stdout(&if json { format!("{config:#}\n") } else { document::to_yaml(&config)? });
            return Ok(Status::Done);
        }
        Destination::File(out) => {
            save(&out, &document::to_yaml(&config)?)?;
            let (path, server) = (out.to_string_lossy(), &config["clusters"][0]["cluster"]["server"]);
            (json!({"path": path, "server": server}), format!("export KUBECONFIG={}\n", quote(&path)))
        }
        Destination::Merged(merge) => {
            let merged = merge.write(&config)?;
            merged.warnings.iter().for_each(report::warn);
            (json!(merged), format!("kubectl config use-context {}\n", quote(&merged.context)))
        }
    };
    match json {
        true => report::json_line(&report::with_verdict(result, true)),
        false => report::to_stdout(&clean(&next)),
    }
    Ok(Status::Done)
}

async fn list(remote: &Remote, inventory: &Inventory) -> CommandResult {
    let console = Console::for_reading(remote);
    let selected = remote.whoever_answers(inventory)?.selected;
    let valid = Issuer::first(&console.pipeline(), inventory, &selected).await?.record?.valid()?;
    if remote.local.wants_json() {
        report::json_result(json!({"kubeconfigs": valid}), true);
    } else {
        let rows = valid.into_iter().map(|one| {
            [
                one.user,
                joined(one.groups, ","),
                one.handed_out,
                one.expires,
                one.ca.chars().take(19).collect(),
            ]
        });
        report::to_stdout(&table::text(["USER", "GROUPS", "HANDED OUT", "EXPIRES", "CA"], rows));
    }
    Ok(Status::Done)
}

fn refuse_to_lose(out: &Path, name: &str) -> Result<()> {
    let is_only_ours = |config: Value| {
        items(&config["clusters"]).map(|cluster| &cluster["name"]).eq([name])
            && items(&config["users"]).count() < 2
    };
    let is_ours = || read_text(out).and_then(|text| document::from_yaml(&text, "")).is_ok_and(is_only_ours);
    if out.metadata().is_ok_and(|file| file.len() > 0) && !is_ours() {
        let message = format!("{} exists, and holds more than access to {name}", out.display());
        return Err(Diagnostic::new(message).hint("name another file with --out, or use --merge"));
    }
    Ok(())
}

/// The file that `out` leads to, so that a link stays a link.
fn writable(out: &Path) -> std::io::Result<PathBuf> {
    let out = out.canonicalize().or_else(|_| std::path::absolute(out))?;
    if out.exists() && !out.is_file() {
        return Err(std::io::Error::other("it is not a plain file; `--out -` prints to stdout"));
    }
    crate::draft::beside(&out).map(|_| out)
}

fn save(out: &Path, text: &str) -> Result<()> {
    let write = || {
        let out = writable(out)?;
        let mut draft = crate::draft::beside(&out)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&out).map(drop).map_err(std::io::Error::from)
    };
    write().context(format!("cannot write {}", out.display()))
}
