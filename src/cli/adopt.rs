//! `adopt`: offers an inventory with the live values, takes the hosts over, and applies it.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use console::Style;

use super::answer::Answering;
use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, load};
use crate::diagnostic::{Context, Diagnostic};
use crate::inventory::Inventory;
use crate::operation::adopt::Offer;
use crate::operation::adopt::Part;
use crate::operation::adopt::{self, Study};
use crate::operation::{ErrorKind, Report, bad_input, unless_errors};
use crate::plan::review::unified;
use crate::report::{self, clean};

#[derive(clap::Args)]
pub struct Adopt {
    #[command(flatten)]
    pub remote: Remote,
    /// Go on though pods of the control plane or of kube-proxy would restart
    #[arg(long)]
    allow_restarts: bool,
    /// On an adopted cluster, have kprov manage and upgrade these from now on
    #[arg(long, value_delimiter = ',', value_name = "PARTS", conflicts_with = "allow_restarts")]
    take_over: Vec<Part>,
    #[command(flatten)]
    answer: Answering,
}

fn write(path: &Path, text: &str, permissions: Permissions) -> std::io::Result<()> {
    let mut draft = crate::draft::beside(path)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions)?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}

/// Beside the original, since its paths are relative, and with its mode, since it may hold secrets.
fn save(offer: &Offer, original: &Path, text: &str) -> std::io::Result<PathBuf> {
    offer.attachments.iter().try_for_each(|(path, text)| write(path, text, Permissions::from_mode(0o600)))?;
    let stem = original.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.trim_end_matches(char::is_numeric).strip_suffix(".live").unwrap_or(&stem);
    let path = offer.free_path(&format!("{name}.live"), "toml", text);
    write(&path, text, original.metadata()?.permissions()).map(|()| path)
}

/// Saves and shows the offer. Returns the inventory to go on with.
fn accept(offer: &Offer, inventory: Inventory, file: &Path, console: &Console) -> CommandResult<Inventory> {
    let Some((before, after)) = offer.change() else { return Ok(inventory) };
    let path = save(offer, file, &after).context("cannot write the inventory with the live values")?;
    let diff = report::plan::diff_text(&unified(before, &after), &Style::new().for_stderr());
    let (old, new) = (inventory.file(), path.display());
    let heading =
        format!("The cluster differs from {old}. {new} has its live values, and is the one to use:");
    console.progress.print(&format!("{}\n{diff}\n", clean(&heading)));
    Ok(load(&path)?.0)
}

pub async fn run(arguments: &Adopt) -> CommandResult {
    let (remote, file) = (&arguments.remote, &arguments.remote.local.inventory);
    if !remote.limit.is_empty() {
        return Err(bad_input(Diagnostic::new("a cluster is adopted whole").hint("leave --limit out")));
    }
    let ((inventory, _), console) = (load(file)?, Console::for_changing(remote, &arguments.answer)?);
    let pipeline = console.pipeline();
    if !arguments.take_over.is_empty() {
        let offer = adopt::study_add_ons(&pipeline, &inventory, file, &arguments.take_over).await?;
        let inventory = accept(&offer, inventory, file, &console)?;
        let report = adopt::take_over_add_ons(&pipeline, &inventory).await?;
        let text = SummaryText { done: "passed verification", next: "plan FILE", retry: "apply FILE" };
        return console.conclude(&pipeline, &inventory, &report, &text);
    }
    let Some(Study { live, offer, restarts }) = adopt::study(&pipeline, &inventory, file).await? else {
        let text = SummaryText { done: "is kprov's already", next: "plan FILE", retry: "adopt FILE" };
        return console.conclude(&pipeline, &inventory, &Report::default(), &text);
    };
    let inventory = accept(&offer, inventory, file, &console)?;
    unless_errors(if arguments.allow_restarts { Vec::new() } else { restarts }, ErrorKind::BadInput)?;

    let report = adopt::run(&pipeline, &inventory, &live, arguments.allow_restarts).await?;
    let text =
        SummaryText { done: "is adopted and passed verification", next: "plan FILE", retry: "adopt FILE" };
    console.conclude(&pipeline, &inventory, &report, &text)
}
