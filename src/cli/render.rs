//! `render`: the plan for a blank cluster, with a folder standing for the host, and only its files carried out.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::shared::{CommandResult, Status, load};
use crate::addon::Source;
use crate::diagnostic::{Context, Diagnostic, Findings, Result};
use crate::document;
use crate::facts::probe::File;
use crate::facts::{Observation, Probe, Survey, paths, resolver};
use crate::inventory::Inventory;
use crate::operation::{ErrorKind, bad_input, unless_errors};
use crate::plan::Plan;
use crate::plan::edits::Edits;
use crate::plan::graph::Graph;
use crate::playbook;
use crate::report::{self, clean};
use crate::shell::Output;

const MAX_LINKS: usize = 40;

pub fn run(inventory: &Path, host: &str, root: &Path) -> CommandResult {
    let (inventory, _) = load(inventory)?;
    let host = inventory.host(host).map_err(bad_input)?;
    let root = Root(root);
    let mut survey = Survey::offline(&inventory, &[host])?;
    if let Some(facts) = survey.facts.get_mut(host.name.as_str()) {
        facts.seen = root.observe(&resolver::probe())?;
        let target = root.resolve(paths::RESOLV_CONF).context("cannot follow resolv.conf")?;
        if target != Path::new(paths::RESOLV_CONF) {
            let stdout = target.into_os_string().into_encoded_bytes();
            facts.seen.outputs.insert(resolver::LINK, Output { stdout, ..Output::default() });
        }
    }
    let tasks = playbook::tasks()?;
    let graph = Graph::new(&tasks, &survey, Edits::Made).map_err(bad_input)?;
    let probes =
        graph.nodes.iter().map(|node| node.work().map(|(_, resource)| resource.probe()).unwrap_or_default());
    let mut findings = Findings::default();
    let plan =
        Plan::new(&graph, probes.map(|probe| root.observe(&probe)).collect::<Result<_>>()?, &mut findings);
    unless_errors(findings.errors, ErrorKind::BadInput)?;

    for change in plan.work().filter_map(|(_, need)| need.change()) {
        for edit in change.edits().filter(|edit| !edit.path.starts_with(paths::PENDING)) {
            root.write(&edit.path, edit.after.as_ref())
                .context(format!("cannot write {} below the root", edit.path))?;
            if !edit.path.starts_with(paths::STATE) {
                report::to_stdout(&clean(&format!(
                    "{} {}\n",
                    if edit.after.is_some() { "wrote" } else { "removed" },
                    edit.path
                )));
            }
        }
        for warning in &change.warnings {
            report::warn(&Diagnostic::new(warning).on(&host.name));
        }
    }
    let format = File { mode: 0o600, bytes: format!("{}\n", paths::STATE_FORMAT).into_bytes().into() };
    root.write(paths::FORMAT, Some(&format)).context("cannot write below the root")?;
    if host.is_control_plane() {
        print_add_ons(&inventory)?;
    }
    Ok(Status::Done)
}

/// They are no files of the host, so they are printed: a chart's final values, and the objects that kprov makes.
fn print_add_ons(inventory: &Inventory) -> Result<()> {
    for mut add_on in playbook::add_ons::of_blank_cluster(inventory)? {
        add_on.fill(add_on.local_content()?, false)?;
        let (what, text) = match add_on.source {
            Source::Inline(_) => ("objects", document::to_yaml_stream(add_on.objects())?),
            _ if add_on.is_chart() => ("values", document::to_yaml(&add_on.values)?),
            _ => continue,
        };
        report::to_stdout(&clean(&format!("# The {what} of the add-on {}\n{text}", add_on.name)));
    }
    Ok(())
}

/// A folder in which absolute links are taken as the host would take them, so none leads out of it.
struct Root<'a>(&'a Path);

impl Root<'_> {
    fn outside(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut resolved, mut rest, mut links) = (PathBuf::from("/"), reversed(Path::new(path)), 0);
        while let Some(part) = rest.pop() {
            if part == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(part);
            if let Some(target) = fs::read_link(self.outside(&resolved)).ok().filter(|_| resolved.pop()) {
                links += 1;
                if links > MAX_LINKS {
                    return Err(io::Error::other("too many links"));
                }
                rest.extend(reversed(&target));
            }
        }
        Ok(resolved)
    }

    fn read(&self, path: &str, depth: usize, seen: &mut Observation) -> io::Result<()> {
        let real = self.outside(&self.resolve(path)?);
        if real.is_file() {
            let mode = real.metadata()?.permissions().mode() & 0o7777;
            seen.files.insert(path.into(), File { mode, bytes: fs::read(real)?.into() });
        } else if real.is_dir() && depth > 0 {
            for entry in fs::read_dir(real)? {
                self.read(
                    &format!("{}/{}", path.trim_end_matches('/'), entry?.file_name().display()),
                    depth - 1,
                    seen,
                )?;
            }
        }
        Ok(())
    }

    fn observe(&self, probe: &Probe) -> Result<Observation> {
        let mut seen = Observation::default();
        for path in &probe.paths {
            let depth = if path.ends_with('/') { 2 } else { 0 };
            self.read(path, depth, &mut seen).context(format!("cannot read {path} below the root"))?;
        }
        Ok(seen)
    }

    fn write(&self, path: &str, file: Option<&File>) -> io::Result<()> {
        let real = self.outside(&self.resolve(path)?);
        let (Some(file), Some(folder)) = (file, real.parent()) else { return fs::remove_file(real) };
        fs::create_dir_all(folder)?;
        let mut draft = crate::draft::beside(&real)?;
        draft.write_all(&file.bytes)?;
        draft.as_file().set_permissions(Permissions::from_mode(file.mode))?;
        draft.persist(real).map(drop).map_err(|error| error.error)
    }
}
