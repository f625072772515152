//! `etcd backup`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::ArgPredicate;
use serde_json::json;

use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::{Context, Diagnostic};
use crate::inventory::values::Recipient;
use crate::kubeadm::backup::age::Identities;
use crate::kubeadm::backup::file::Backup;
use crate::operation::backup::{self, Arrival};
use crate::operation::bad_input;
use crate::report::{self, clean};
use crate::shell::quote_if_needed;
use crate::text::{size, timestamp};

const NEEDS_A_CLUSTER: [&str; 8] =
    ["inventory", "out", "fetch", "recipient", "limit", "parallel", "accept_new_host_keys", "ssh_config"];

/// `Remote` has no room for an absent inventory, so `--check` gives it one that is never read.
fn unless_checking(inventory: clap::Arg) -> clap::Arg {
    inventory.required(false).required_unless_present("check").default_value_if(
        "check",
        ArgPredicate::IsPresent,
        ".",
    )
}

#[derive(Args)]
#[command(mut_arg("inventory", unless_checking))]
pub struct Arguments {
    #[command(flatten)]
    pub remote: Remote,
    /// Where to write it, with mode 0600 [default: CLUSTER-TIME.tar, or .tar.age if encrypted]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Take no new snapshot, but fetch this backup from the control plane of --limit
    #[arg(long, value_name = "PATH")]
    fetch: Option<String>,
    /// Encrypt it to this age public key, beside those of cluster.etcd.backup.recipients; may be repeated
    #[arg(long, value_name = "age1...")]
    recipient: Vec<String>,
    /// A file of age private keys, with which an encrypted backup is read and checked; may be repeated
    #[arg(long, value_name = "FILE")]
    identity: Vec<PathBuf>,
    /// Take no backup, but prove that this one is whole; needs no inventory and no cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = NEEDS_A_CLUSTER)]
    check: Option<PathBuf>,
}

pub async fn run(arguments: &Arguments) -> CommandResult {
    let identities = Identities::load(&arguments.identity).map_err(bad_input)?;
    match &arguments.check {
        Some(path) => check(path, &identities, arguments.remote.local.wants_json()),
        None => fetch(arguments, &identities).await,
    }
}

fn check(path: &Path, identities: &Identities, wants_json: bool) -> CommandResult {
    identities.check_fit(path).map_err(bad_input)?;
    let backup = Backup::open(path, identities)?;
    let is_encrypted = backup.encrypted_file().is_some();
    if !backup.has_checksums() {
        report::warn(&Diagnostic::new(
            "an older kprov made it, so only its snapshot and its keys can be checked",
        ));
    }
    match wants_json {
        true => print_json(path, Some(&backup), is_encrypted),
        false => report::to_stdout(&clean(&format!(
            "{} is whole: cluster {} at {}, made on {}, with a snapshot of {}. The file is {}.\n",
            path.display(),
            backup.cluster,
            backup.kubernetes,
            backup.created,
            size(backup.snapshot_bytes()),
            if is_encrypted { "encrypted" } else { "not encrypted" }
        ))),
    }
    Ok(Status::Done)
}

fn print_json(path: &Path, backup: Option<&Backup>, is_encrypted: bool) {
    let result = json!({"path": path.to_string_lossy(), "backup": backup, "age_encrypted": is_encrypted});
    report::json_line(&report::with_verdict(result, true));
}

async fn fetch(arguments: &Arguments, identities: &Identities) -> CommandResult {
    let (remote, stored) = (&arguments.remote, arguments.fetch.as_deref());
    let (inventory, _) = load(&remote.local.inventory)?;
    let recipients = arguments.recipient.iter().map(|text| Recipient::parse(text));
    let listed = inventory.cluster.etcd.backup_recipients().iter().cloned().map(Ok);
    let recipients = listed.chain(recipients).collect::<Result<Vec<_>, _>>().map_err(bad_input)?;
    let is_stored_encrypted = stored.is_some_and(|path| path.ends_with(".age"));
    if is_stored_encrypted && !arguments.recipient.is_empty() {
        let error = Diagnostic::new("that backup is encrypted already, and keeps its recipients");
        return Err(bad_input(error.hint("leave --recipient out")));
    }
    let will_be_encrypted = is_stored_encrypted || !recipients.is_empty();
    if !will_be_encrypted && !identities.is_empty() {
        let error = Diagnostic::new("--identity only decrypts, and this backup would not be encrypted");
        return Err(bad_input(error.hint("add --recipient with the key that `age-keygen -y FILE` prints")));
    }
    let suffix = if will_be_encrypted { "tar.age" } else { "tar" };
    let standard = || format!("{}-{}.{suffix}", inventory.cluster.name, timestamp()).into();
    let out = arguments.out.clone().unwrap_or_else(standard);
    if !will_be_encrypted && out.extension().is_some_and(|extension| extension == "age") {
        let error = Diagnostic::new(format!("{} would not be encrypted, despite its name", out.display()));
        return Err(bad_input(error.hint("add --recipient with an age public key")));
    }
    if out.exists() {
        return Err(bad_input(
            Diagnostic::new(format!("{} exists", out.display())).hint("name another file with --out"),
        ));
    }
    let unwritable = format!("cannot write {}", out.display());
    let draft = crate::draft::beside(&out).context(&unwritable).map_err(bad_input)?;

    let console = Console::for_reading(remote);
    let mut arrival = Arrival::new(draft.reopen().context(&unwritable)?, &out, recipients)?;
    let scope = remote.whoever_answers(&inventory)?;
    backup::fetch(&console.pipeline(), &scope, stored, &mut arrival.pipe).await?;
    let mut backup = arrival.finish()?;
    let is_encrypted = will_be_encrypted || backup.is_none();
    draft.as_file().sync_all().context(&unwritable)?;
    draft.persist_noclobber(&out).context(&unwritable)?;
    console.progress.finish();
    // After it has its name, since a backup is worth keeping also if the identity was the wrong one.
    if !identities.is_empty() {
        let unproved = format!("wrote {}, but cannot read it back", out.display());
        let failure = |error: Diagnostic| Diagnostic::new(unproved).caused_by(error.in_one_line());
        backup = Some(Backup::open(&out, identities).map_err(failure)?);
    }

    let name = out.display();
    let wrote =
        |backup: &Backup| format!("Wrote {name}: cluster {} at {}", backup.cluster, backup.kubernetes);
    let text = match &backup {
        Some(backup) if is_encrypted => format!("{}, encrypted with age.\n", wrote(backup)),
        Some(backup) => format!("{}. It holds the cluster's keys, so keep it safe.\n", wrote(backup)),
        None => format!(
            "Wrote {name}. It is encrypted, so it has not been checked.\nNext: kprov etcd backup --check {} --identity KEY_FILE\n",
            quote_if_needed(&out.to_string_lossy())
        ),
    };
    match remote.local.wants_json() {
        true => print_json(&out, backup.as_ref(), is_encrypted),
        false => report::to_stdout(&clean(&text)),
    }
    Ok(Status::Done)
}
