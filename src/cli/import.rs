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
use crate::import::{self, Files, Release, Vault, summary};
use crate::operation::{Error, ErrorKind, bad_input};
use crate::report::{self, clean};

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
    /// The release that last ran, such as 2.24. By default it is inferred
    #[arg(long, value_name = "VERSION")]
    kubespray_version: Option<String>,
    /// List every variable in the report, also those that change nothing
    #[arg(long, conflicts_with_all = ["list", "output"])]
    all: bool,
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
    #[arg(long, value_parser = Output::parser(None), default_value = "text")]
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
    let release =
        arguments.kubespray_version.as_deref().map(Release::named).transpose().map_err(bad_input)?;
    let input = import::Kubespray::read(
        &arguments.path,
        &arguments.extra_vars,
        vault,
        &arguments.not_secret,
        release,
        &mut findings,
    )
    .map_err(bad_input)?;
    let Some(out) = &arguments.out else {
        findings.warnings.iter().for_each(report::warn);
        report::json_document(&input.listing());
        return Ok(Status::Done);
    };
    let mut imported = input.translate(&mut findings).map_err(|errors| {
        findings.warnings.iter().for_each(report::warn);
        Error { kind: ErrorKind::BadInput, diagnostics: errors }
    })?;
    if out.exists() && !fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none()) {
        let error = Diagnostic::new(format!("{} is not an empty folder", out.display()));
        return Err(bad_input(error.hint("name a new one; an import overwrites nothing")));
    }
    write(out, &imported.files)?;
    let file = out.join(import::INVENTORY_FILE);
    if let Some(text) = imported.leave_out_refused(&file, &mut findings) {
        fs::write(&file, text).context(format!("cannot write {}", file.display()))?;
    }

    if !source.wants_json() {
        report::to_stdout(&clean(&summary::of_carried(&imported, arguments.all)));
    }
    findings.warnings.iter().for_each(report::warn);

    // What is refused and cannot be left out, such as a host's address, the operator mends in the result.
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
            "kubespray": {"version": imported.release.to_string(), "by": imported.evidence},
            "files": files,
            "variables": imported.variables,
            "errors": errors,
            "warnings": findings.warnings,
        }));
    } else {
        report::to_stdout(&clean(&summary::of_losses(&imported, &file.display().to_string(), errors.len())));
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
