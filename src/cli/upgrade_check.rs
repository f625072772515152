//! `upgrade-check`.

use serde_json::json;

use super::console::Console;
use super::remote::{DrainOptions, Remote};
use super::shared::{CommandResult, Status};
use crate::diagnostic::{Diagnostic, Findings};
use crate::engine::Scope;
use crate::inventory::{Inventory, Version, versions};
use crate::operation::apply::open_bundle;
use crate::operation::{bad_input, upgrade_check};
use crate::{kubeadm, playbook, report};

#[derive(clap::Args)]
pub struct UpgradeCheck {
    #[command(flatten)]
    pub remote: Remote,
    /// The version of Kubernetes to go to, such as 1.34 or 1.34.3
    #[arg(long, value_name = "VERSION", value_parser = target)]
    to: Version,
    #[command(flatten)]
    losses: DrainOptions,
}

/// A minor alone has a patch that no release has.
const ANY_PATCH: u32 = u32::MAX;

fn target(text: &str) -> Result<Version, &'static str> {
    let version = Version::parse(text).or(Version::parse(&format!("{text}.{ANY_PATCH}")));
    version.filter(|version| version.major == 1).ok_or("write it as 1.34 or 1.34.3")
}

pub async fn run(UpgradeCheck { remote, to, losses }: &UpgradeCheck) -> CommandResult {
    let written = super::shared::load(&remote.local.inventory)?.0;
    let bundle = open_bundle(&written, None)?;
    let to = match to.patch {
        ANY_PATCH if written.cluster.minor() == to.minor => written.cluster.kubernetes,
        ANY_PATCH => {
            let offline =
                crate::facts::Survey::offline(&written, &[])?.given(bundle.clone(), (*losses).into(), &[]);
            kubeadm::route::release(&offline, to.minor)
        }
        _ => *to,
    };
    let mut findings = Findings::default();
    let inventory =
        written.edited(|inventory: &mut Inventory| inventory.cluster.kubernetes = to, &mut findings);
    let inventory = inventory.ok_or_else(|| bad_input(Diagnostic::new("cannot read the inventory again")))?;
    playbook::check(&inventory, &mut findings);

    let console = Console::for_reading(remote);
    let scope = Scope { losses: (*losses).into(), bundle, ..remote.whoever_answers(&inventory)? };
    let upgrade = upgrade_check::run(&console.pipeline(), &scope, &mut findings).await?;
    console.progress.finish();
    let end_of_life = |version: Version| versions::of("kubernetes").end_of_life(version.minor);
    let Findings { errors: blockers, warnings } = &findings;
    match remote.local.wants_json() {
        true => report::json_result(
            json!({
                "cluster": inventory.cluster.name, "upgrade": upgrade, "blockers": blockers, "warnings": warnings,
                "end_of_life": {"from": end_of_life(upgrade.from), "to": end_of_life(to)},
            }),
            blockers.is_empty(),
        ),
        false => report::to_stdout(&report::upgrade::of_check(&inventory.cluster.name, &upgrade, &findings)),
    }
    Ok(if blockers.is_empty() { Status::Done } else { Status::ReadTheReport })
}
