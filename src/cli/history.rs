//! `history`.

use clap::Args;
use serde_json::json;

use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::Diagnostic;
use crate::engine::Event;
use crate::health::commands;
use crate::operation::bad_input;
use crate::operation::history::{self, Reading};
use crate::report::history::{self as shown, Listed};
use crate::report::{self, clean};

#[derive(Args)]
#[command(mut_arg("limit", |arg| arg.hide(true)))]
pub struct History {
    #[command(flatten)]
    pub remote: Remote,
    /// Show one run in full: its id, the start of that, or `last`
    run: Option<String>,
    /// Print the settings of that run, with secrets masked
    #[arg(long = "inventory", requires = "run")]
    prints_settings: bool,
}

pub async fn run(History { remote, run, prints_settings }: &History) -> CommandResult {
    if !remote.limit.is_empty() {
        let error = Diagnostic::new("the history is of the whole cluster");
        return Err(bad_input(error.hint("leave --limit out")));
    }
    let (inventory, _) = load(&remote.local.inventory)?;
    let console = Console::for_reading(remote);
    let pipeline = console.pipeline();
    let Reading { history, locks } = history::read(&pipeline, remote.whoever_answers(&inventory)?).await?;
    history.gaps().for_each(|error| pipeline.tell(Event::Failed { error }));
    console.progress.finish();

    let (cluster, is_whole) = (&inventory.cluster.name, history.gaps().next().is_none());
    let listed = |run| Listed::new(run, &locks);
    let hint = format!("`{}` lists them", commands::kprov(&inventory, "history"));
    let named = run.as_ref().map(|name| history.find(name)).transpose();
    let (result, text) = match named.map_err(|error| bad_input(error.hint(hint)))? {
        Some(run) if *prints_settings => {
            let settings = run.settings()?;
            let text = super::offline::as_toml(settings.clone())?;
            (json!({"cluster": cluster, "run": listed(run), "inventory": settings}), clean(&text))
        }
        Some(run) => (json!({"cluster": cluster, "run": listed(run)}), shown::details(&listed(run))),
        None => {
            let runs: Vec<Listed> = history.runs().into_iter().map(listed).collect();
            (json!({"cluster": cluster, "runs": runs}), shown::table(cluster, &runs))
        }
    };
    match remote.local.wants_json() {
        true => report::json_result(result, is_whole),
        false => report::to_stdout(&text),
    }
    Ok(if is_whole { Status::Done } else { Status::Failed })
}
