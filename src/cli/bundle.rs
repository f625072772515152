//! `bundle`: writes one, lists what it would hold, or pushes its images.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::remote::Local;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::{Context, Diagnostic, Findings, Result};
use crate::engine::bundle::{self, Contents};
use crate::facts::Survey;
use crate::inventory::{Host, Inventory, versions};
use crate::operation::apply::route;
use crate::operation::{ErrorKind, bad_input, unless_errors};
use crate::plan::edits::Edits;
use crate::report::{self, clean};
use crate::text::counted;
use crate::{engine, kubeadm, playbook};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["out", "list", "push"]))]
pub struct Bundle {
    #[command(flatten)]
    pub local: Local,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the files and images that it would hold
    #[arg(long)]
    list: bool,
    /// Add the .deb and .rpm files of this folder, for hosts that lack a package
    #[arg(long, value_name = "DIR", conflicts_with = "push")]
    packages: Option<PathBuf>,
    /// Also hold every step of an upgrade from this version of Kubernetes, such as 1.31
    #[arg(long, value_name = "VERSION", value_parser = super::versions::parse_minor, conflicts_with = "push")]
    upgrade_from: Option<u32>,
    /// Copy the images of the bundle that --from names to this registry, as HOST[/PATH]
    #[arg(long, value_name = "REGISTRY", requires = "from")]
    push: Option<String>,
    /// The bundle whose images to push
    #[arg(long, value_name = "FILE", conflicts_with_all = ["out", "list"])]
    from: Option<PathBuf>,
}

fn packages_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).context(format!("cannot read {}", folder.display()))?;
    let is_package = |path: &PathBuf| path.extension().is_some_and(|end| end == "deb" || end == "rpm");
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(is_package).collect();
    files.sort();
    match files.is_empty() {
        true => Err(Diagnostic::new(format!("{} holds no .deb or .rpm file", folder.display()))),
        false => Ok(files),
    }
}

fn refuse_to_lose(out: &Path) -> Result<()> {
    let start =
        std::fs::File::open(out).map(|file| std::io::Read::take(file, 11)).and_then(std::io::read_to_string);
    match out.exists() && !start.is_ok_and(|start| start.is_empty() || start == "bundle.json") {
        true => Err(Diagnostic::new(format!("{} exists and is not a bundle", out.display()))
            .hint("name another file")),
        false => Ok(()),
    }
}

fn print(arguments: &Bundle, json: serde_json::Value, text: String) -> CommandResult {
    match arguments.local.wants_json() {
        true => report::json_result(json, true),
        false => report::to_stdout(&clean(&text)),
    }
    Ok(Status::Done)
}

fn offline(inventory: &Inventory) -> CommandResult<Survey<'_>> {
    let hosts: Vec<&Host> = inventory.hosts.values().collect();
    engine::with_archived_images(Survey::offline(inventory, &hosts)?, Edits::Made).map_err(bad_input)
}

/// The inventory at each minor after `from`, with the versions that its add-ons may get there.
fn stops(survey: &Survey, from: Option<u32>) -> CommandResult<Vec<Inventory>> {
    let (target, mut findings) = (survey.inventory.cluster.minor(), Findings::default());
    if from > Some(target) {
        return Err(bad_input(Diagnostic::new("--upgrade-from is newer than cluster.kubernetes")));
    }
    let stop = |minor: u32| {
        let mut add_ons = route::pinned_add_ons(survey);
        add_ons.iter_mut().for_each(|(name, pin)| *pin = versions::of(name).default_for(minor).min(*pin));
        route::inventory_at(survey.inventory, kubeadm::route::release(survey, minor), &add_ons, &mut findings)
    };
    let stops = (from.unwrap_or(target) + 1..target).filter_map(stop).collect();
    unless_errors(findings.errors, ErrorKind::BadInput).map(|()| stops)
}

pub async fn run(arguments: &Bundle) -> CommandResult {
    let (inventory, _) = load(&arguments.local.inventory)?;
    if let Some((registry, from)) = arguments.push.as_deref().zip(arguments.from.as_deref()) {
        return push(arguments, &inventory, registry, from).await;
    }
    arguments.out.as_deref().map(refuse_to_lose).transpose().map_err(bad_input)?;
    let packages =
        arguments.packages.as_deref().map(packages_in).transpose().map_err(bad_input)?.unwrap_or_default();
    let survey = offline(&inventory)?;
    let stops = stops(&survey, arguments.upgrade_from)?;
    let stops = stops.iter().map(offline).collect::<CommandResult<Vec<_>>>()?;
    let mut contents = Contents::list(&survey, playbook::wanted_add_ons(&survey).map_err(bad_input)?).await?;
    for stop in &stops {
        let (mut add_ons, pinned) =
            (playbook::wanted_add_ons(stop).map_err(bad_input)?, route::pinned_add_ons(stop));
        add_ons.retain(|add_on| pinned.keys().any(|name| add_on.name.starts_with(name)));
        contents.add_stop(Contents::list(stop, add_ons).await?)?;
    }
    arguments.upgrade_from.inspect(|from| contents.add_etcd_patches(*from));
    let (files, architectures): (Vec<&String>, _) = (contents.files().collect(), contents.architectures());
    let names: Vec<_> = packages.iter().map(|path| path.to_string_lossy()).collect();
    let mut listed =
        json!({"architectures": architectures, "files": files, "images": contents.images, "packages": names});

    let Some(out) = &arguments.out else {
        let lines = files.iter().map(|name| format!("file    {name}\n"));
        let lines = lines.chain(contents.images.iter().map(|name| format!("image   {name}\n")));
        return print(
            arguments,
            listed,
            lines.chain(names.iter().map(|name| format!("package {name}\n"))).collect(),
        );
    };
    let (index, blobs) =
        contents.gather(&packages, |name| report::to_stderr(&clean(&format!("getting {name}\n")))).await?;
    let sha256 = bundle::write(out, &index, &blobs)?;
    json_patch::merge(&mut listed, &json!({"path": out.to_string_lossy(), "sha256": sha256}));
    let text = format!(
        "Wrote {0}: {1} and {2} for {3}.\nSHA-256: {sha256}\nNext: kprov apply {4} --bundle {0}\n",
        out.display(),
        counted(files.len() + packages.len(), "file"),
        counted(contents.images.len(), "image"),
        crate::text::joined(architectures.iter().map(|one| one.name()), " and "),
        inventory.file(),
    );
    print(arguments, listed, text)
}

async fn push(arguments: &Bundle, inventory: &Inventory, registry: &str, from: &Path) -> CommandResult {
    let tell = |name: &str| report::to_stderr(&clean(&format!("pushing {name}\n")));
    let pushed =
        bundle::push(&bundle::open(from).map_err(bad_input)?, &inventory.shared, registry, tell).await?;
    for one in pushed.iter().filter(|one| one.has_new_digest && one.image.contains('@')) {
        let warning = Diagnostic::new(format!(
            "{} has another digest in {registry}, without its other platforms",
            one.image
        ));
        report::warn(&warning.hint(format!("have the add-on name {} instead", one.to)));
    }
    print(arguments, json!({"pushed": pushed}), pushed.iter().map(|one| format!("{}\n", one.to)).collect())
}
