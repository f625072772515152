//! `import`: another tool's inventory as one of kprov's, and a report on what it set.

use std::fs::{self, OpenOptions};
use std::io::IsTerminal;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::remote::Output;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::{Context, Diagnostic, Findings, Result};
use crate::import::verdict::{Entry, Verdict};
use crate::import::{self, Files, Imported, Vault};
use crate::operation::{Error, ErrorKind, bad_input};
use crate::report::{self, clean};
use crate::text::{counted, joined};

#[derive(clap::Subcommand)]
pub enum Import {
    /// Translate a kubespray inventory, and report on every variable that it sets
    Kubespray(Kubespray),
}

#[derive(clap::Args)]
pub struct Kubespray {
    /// The inventory file, or its folder
    path: PathBuf,
    /// A new or empty folder for inventory.toml and the files that it names
    #[arg(long, value_name = "DIR", required_unless_present = "list")]
    out: Option<PathBuf>,
    /// Only print each group's hosts and each host's variables, as JSON
    #[arg(long, conflicts_with_all = ["out", "output"])]
    list: bool,
    /// As for ansible-playbook: key=value, YAML or JSON, or @FILE
    #[arg(short, long, value_name = "VARIABLES")]
    extra_vars: Vec<String>,
    /// A file that holds a password of Ansible Vault
    #[arg(long, value_name = "FILE")]
    vault_password_file: Vec<PathBuf>,
    /// Ask for a password of Ansible Vault
    #[arg(long)]
    ask_vault_pass: bool,
    /// Variables from Vault that may stand in the inventory, as names or globs
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    not_secret: Vec<String>,
    #[arg(long, value_enum, default_value = "text")]
    output: Output,
}

impl Import {
    pub fn wants_json(&self) -> bool {
        let Self::Kubespray(arguments) = self;
        arguments.list || arguments.output == Output::Json
    }
}

pub fn run(source: &Import) -> CommandResult {
    let Import::Kubespray(arguments) = source;
    let mut findings = Findings::default();
    let vault = vault(arguments).map_err(bad_input)?;
    let input = import::Kubespray::read(
        &arguments.path,
        &arguments.extra_vars,
        vault,
        &arguments.not_secret,
        &mut findings,
    )
    .map_err(bad_input)?;
    let translated = arguments.out.as_ref().map(|out| (out, input.translate(&mut findings)));
    findings.warnings.iter().for_each(report::warn);
    let Some((out, translated)) = translated else {
        report::json_document(&input.listing());
        return Ok(Status::Done);
    };
    let imported = translated.map_err(|errors| Error { kind: ErrorKind::BadInput, diagnostics: errors })?;
    if out.exists() && !fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none()) {
        let error = Diagnostic::new(format!("{} is not an empty folder", out.display()));
        return Err(bad_input(error.hint("name a new one; an import overwrites nothing")));
    }
    write(out, &imported.files)?;

    // kubespray takes values that kprov refuses. The operator mends those in the result.
    let file = out.join(import::INVENTORY_FILE);
    let errors = load(&file).map_or_else(
        |failure| failure.diagnostics,
        |(_, more)| {
            findings.warnings.extend(more);
            Vec::new()
        },
    );
    errors.iter().for_each(report::error);
    let is_whole = errors.is_empty() && imported.variables.iter().all(|entry| entry.advice().is_none());
    if source.wants_json() {
        let files: Vec<_> = imported.files.keys().map(|name| out.join(name).display().to_string()).collect();
        report::json_line(&json!({
            "ok": is_whole,
            "files": files,
            "variables": imported.variables,
            "errors": errors,
            "warnings": findings.warnings,
        }));
    } else {
        report::to_stdout(&clean(&summary(&imported, &file, errors.len())));
    }
    Ok(if is_whole { Status::Done } else { Status::ReadTheReport })
}

fn vault(arguments: &Kubespray) -> Result<Vault> {
    let files = arguments.vault_password_file.iter();
    let mut passwords = files.map(|file| import::password_in(file)).collect::<Result<Vec<_>>>()?;
    if arguments.ask_vault_pass {
        if !std::io::stderr().is_terminal() {
            return Err(Diagnostic::new("there is no terminal to ask on").hint("use --vault-password-file"));
        }
        let typed = report::password::ask("Vault password: ").context("cannot read the password")?;
        passwords.push(typed.trim().into());
    }
    Ok(Vault { passwords })
}

fn write(out: &Path, files: &Files) -> Result<()> {
    for (name, file) in files {
        let (path, mode) = (out.join(name), if file.is_secret { 0o600 } else { 0o644 });
        fs::create_dir_all(path.parent().unwrap_or(out))
            .and_then(|()| OpenOptions::new().write(true).create_new(true).mode(mode).open(&path))
            .and_then(|mut created| created.write_all(file.text.as_bytes()))
            .context(format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// What needs the operator comes last, where it stays on the screen.
fn summary(imported: &Imported, file: &Path, errors: usize) -> String {
    let mut classes = [("Of no effect", Vec::new()), ("Carried", Vec::new()), ("Not carried", Vec::new())];
    for Entry { name, verdict, places } in &imported.variables {
        let (class, line) = match verdict {
            Verdict::NoEffect { reason, .. } => (0, format!("{name}: {reason}")),
            Verdict::Carried { key, note: None } => (1, format!("{name} -> {key}")),
            Verdict::Carried { key, note: Some(note) } => (1, format!("{name} -> {key} ({note})")),
            Verdict::NotCarried { advice } => {
                let more =
                    if places.len() > 3 { format!(" and {} more", places.len() - 3) } else { String::new() };
                (2, format!("{}{more}: {name}: {advice}", joined(places.iter().take(3), ", ")))
            }
        };
        classes[class].1.push(format!("  {line}\n"));
    }
    let lists = classes.iter().filter(|(_, lines)| !lines.is_empty());
    let lists: String = lists.map(|(title, lines)| format!("{title}:\n{}\n", lines.concat())).collect();
    let ([idle, carried, left], file) = (classes.map(|(_, lines)| lines.len()), file.display());
    let next = match errors {
        0 => format!("kprov adopt {file}, or for new hosts kprov plan {file}"),
        _ => format!("mend {} in it, and run kprov check {file}", counted(errors, "error")),
    };
    let hosts = counted(imported.hosts, "host");
    format!(
        "{lists}Wrote {file} with {hosts}. Variables: {carried} carried, {idle} of no effect, {left} not carried.\nNext: {next}\n"
    )
}
