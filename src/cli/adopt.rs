//! `adopt`: offers an inventory with the live values, takes the hosts over, and applies it.

use std::io::Write;
use std::path::{Path, PathBuf};

use console::Style;

use super::console::{Console, SummaryText};
use super::remote::Remote;
use super::shared::{CommandResult, load};
use crate::diagnostic::{Context, Diagnostic};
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
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

/// Beside the original, since its paths are relative, and with its mode, since it may hold secrets.
fn save(original: &Path, text: &str) -> std::io::Result<PathBuf> {
    let is_free =
        |path: &PathBuf| !path.exists() || std::fs::read(path).is_ok_and(|old| old == text.as_bytes());
    let mut names = (1..).map(|count| {
        original.with_extension(if count == 1 { "live.toml".into() } else { format!("live{count}.toml") })
    });
    let mut draft = crate::draft::beside(original)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(original.metadata()?.permissions())?;
    let path = names.find(is_free).unwrap_or_default();
    draft.persist(&path).map(|_| path).map_err(|error| error.error)
}

pub async fn run(arguments: &Adopt) -> CommandResult {
    let (remote, file) = (&arguments.remote, &arguments.remote.local.inventory);
    if !remote.limit.is_empty() {
        return Err(bad_input(Diagnostic::new("a cluster is adopted whole").hint("leave --limit out")));
    }
    let ((mut inventory, _), console) = (load(file)?, Console::for_changing(remote, arguments.yes));
    let pipeline = console.pipeline();
    let Some(Study { live, offer, restarts }) = adopt::study(&pipeline, &inventory, file).await? else {
        let text = SummaryText { done: "is kprov's already", next: "plan FILE", retry: "adopt FILE" };
        return Ok(console.conclude(&pipeline, &inventory, &Report::default(), &text));
    };
    if let Some((before, after)) = offer.change() {
        let path = save(file, &after).context("cannot write the inventory with the live values")?;
        let diff = report::plan::diff_text(&unified(before, &after), &Style::new().for_stderr());
        let names = (inventory.file(), path.display());
        console.progress.print(&format!(
            "{}\n{diff}\n",
            clean(&format!(
                "The cluster differs from {}. {} has its live values, and is the one to use:",
                names.0, names.1
            ))
        ));
        inventory = load(&path)?.0;
    }
    unless_errors(if arguments.allow_restarts { Vec::new() } else { restarts }, ErrorKind::BadInput)?;

    let report = adopt::run(&pipeline, &inventory, &live, arguments.allow_restarts).await?;
    let text =
        SummaryText { done: "is adopted and passed verification", next: "plan FILE", retry: "adopt FILE" };
    Ok(console.conclude(&pipeline, &inventory, &report, &text))
}
