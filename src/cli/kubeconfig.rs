//! `kubeconfig`, and the file that it writes.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::{self, items};
use crate::inventory::read_text;
use crate::operation::{bad_input, kubeconfig};
use crate::report::{self, clean};
use crate::shell::quote;

pub async fn run(remote: &Remote, out: Option<&Path>) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let name = &*inventory.cluster.name;
    let out = out.map_or_else(|| format!("{name}.kubeconfig").into(), PathBuf::from);
    let to_stdout = out == Path::new("-");
    if !to_stdout {
        refuse_to_lose(&out, name).map_err(bad_input)?;
    }
    let selected = remote.whoever_answers(&inventory)?.selected;
    let config = kubeconfig::fetch(&Console::for_reading(remote).pipeline(), &inventory, &selected).await?;
    let json = remote.local.wants_json();
    if to_stdout {
        report::to_stdout(&if json { format!("{config:#}\n") } else { document::to_yaml(&config)? });
        return Ok(Status::Done);
    }
    let out = save(&out, &document::to_yaml(&config)?).context(format!("cannot write {}", out.display()))?;
    match json {
        true => report::json_line(&report::with_verdict(
            json!({"path": out.to_string_lossy(), "server": config["clusters"][0]["cluster"]["server"]}),
            true,
        )),
        false => report::to_stdout(&clean(&format!("export KUBECONFIG={}\n", quote(&out.to_string_lossy())))),
    }
    Ok(Status::Done)
}

fn refuse_to_lose(out: &Path, name: &str) -> Result<()> {
    let is_only_ours = |config: Value| items(&config["clusters"]).map(|cluster| &cluster["name"]).eq([name]);
    let is_ours = || read_text(out).and_then(|text| document::from_yaml(&text, "")).is_ok_and(is_only_ours);
    if out.metadata().is_ok_and(|file| file.len() > 0) && !is_ours() {
        let message = format!("{} exists, and holds more than access to {name}", out.display());
        return Err(Diagnostic::new(message).hint("name another file with --out"));
    }
    Ok(())
}

fn save(out: &Path, text: &str) -> std::io::Result<PathBuf> {
    let out = out.canonicalize().or_else(|_| std::path::absolute(out))?;
    if out.exists() && !out.is_file() {
        return Err(std::io::Error::other("it is not a plain file; `--out -` prints to stdout"));
    }
    let mut draft = crate::draft::beside(&out)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(&out)?;
    Ok(out)
}
