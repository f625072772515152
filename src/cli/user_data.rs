//! `user-data`: makes a token, and prints what a worker boots with.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::arguments::Remote;
use super::{CommandResult, Status, bad_input, load, reach};
use crate::diagnostic::Diagnostic;
use crate::engine::Scope;
use crate::engine::event::Event;
use crate::facts::Facts;
use crate::facts::survey::Survey;
use crate::inventory::Inventory;
use crate::inventory::values::Endpoint;
use crate::kubeadm::config::{self, JoinSecrets};
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::version;
use crate::plan::graph::Graph;
use crate::playbook;
use crate::report::{self, progress::Progress};
use crate::text::joined;
use crate::user_data::token::Token;
use crate::user_data::{self, Format, Joining};

const LONGEST_LIFE: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

#[derive(clap::Args)]
pub struct UserData {
    #[command(flatten)]
    pub remote: Remote,
    /// The group whose settings the nodes get
    #[arg(long)]
    group: String,
    #[arg(long, value_enum, default_value = "cloud-init")]
    format: Format,
    /// How long nodes can join with it
    #[arg(long, default_value = "24h", value_parser = humantime::parse_duration)]
    ttl: Duration,
    /// Where nodes first reach the API, as HOST:PORT; the cluster's own if this is absent or empty
    #[arg(long, default_value = "", hide_default_value = true)]
    endpoint: String,
    /// Leave the CA out, so that a node fetches it and checks it against its hash
    #[arg(long)]
    no_ca: bool,
}

fn endpoint(arguments: &UserData, inventory: &Inventory) -> Result<Endpoint, Diagnostic> {
    let own = inventory.cluster.endpoint();
    match arguments.endpoint.trim() {
        "" => Ok(own),
        text => Endpoint::try_from(text.to_owned())
            .map(|given| Endpoint { port: given.port.or(own.port), ..given })
            .map_err(|_| {
                Diagnostic::new(format!("--endpoint: `{text}` is not an endpoint"))
                    .hint("write `api.example.com:6443`")
            }),
    }
}

pub async fn run(arguments: &UserData) -> CommandResult {
    let (remote, group) = (&arguments.remote, &arguments.group);
    let (mut inventory, _) = load(&remote.local.inventory)?;
    if !(Duration::from_secs(1)..=LONGEST_LIFE).contains(&arguments.ttl) {
        return Err(bad_input(Diagnostic::new("--ttl is out of range").hint("use one second to ten years")));
    }
    let name = inventory.add_stand_in(group).map_err(bad_input)?;
    let (host, endpoint) = (inventory.host(name)?, endpoint(arguments, &inventory).map_err(bad_input)?);
    Survey::offline(&inventory, &[])?.machine(host).map(user_data::check).transpose().map_err(bad_input)?;

    let progress = Progress::new(false);
    let tell = |event: Event| progress.tell(event);
    let mut scope =
        Scope { does_without_control_planes: false, ..reach::whoever_answers(remote, &inventory)? };
    scope.selected.retain(|host| host.is_control_plane());
    let (fleet, mut surveyed) = reach::survey(remote, &inventory, &scope, &progress, &tell).await?;
    reach::require_cluster(&surveyed, &progress)?;
    surveyed.survey.facts.insert(name, Facts::default());
    surveyed.survey.selected = [name].into();
    let survey = &surveyed.survey;
    let (Some(view), Some(machine)) = (&survey.view, survey.machine(host)) else {
        return Err(Diagnostic::new("the API does not answer, so no token can be made")
            .hint("see `kprov status`")
            .into());
    };
    if let Some(running) =
        version::of_cluster(survey).filter(|running| *running != inventory.cluster.kubernetes)
    {
        let error =
            Diagnostic::new(format!("the cluster runs {running}, not {}", inventory.cluster.kubernetes));
        return Err(bad_input(error.hint("run `kprov apply` first")));
    }

    let token = Token::new(survey, JoinSecrets::fresh(&view.ca)?, arguments.ttl);
    let joining = Joining { machine, endpoint, ca: (!arguments.no_ca).then_some(&view.ca), token: &token };
    let (tasks, encryption) = (playbook::tasks()?, Encryption::new(survey)?);
    let text =
        joining.render(&Graph::new(&tasks, survey, &encryption)?, arguments.format).map_err(bad_input)?;
    let made = fleet.session(&survey.lead.name)?.run(survey.kubectl().then(token.create(group))).await?;
    made.or_fail("cannot make the token")?;

    joining.warnings().iter().for_each(|warning| progress.warn(warning));
    progress.finish();
    report::to_stderr(&format!(
        "The token expires at {}. Until then, whoever has this can add a node.\n",
        token.expires
    ));
    // Printed past the mask, as the token is the point of it. Terraform takes only a flat table of text.
    let values = json!({
        "endpoint": joining.endpoint, "ca_base64": BASE64_STANDARD.encode(&view.ca),
        "ca_hash": format!("sha256:{}", token.secrets.ca_hash), "token": token.secrets.token(), "token_expires": token.expires,
        "labels": config::kubelet_labels(host), "taints": joined(host.taints.iter().chain(&host.registration_taints), ","),
        "user_data": text,
    });
    report::to_stdout(&if remote.local.wants_json() { format!("{values:#}\n") } else { text });
    Ok(Status::Done)
}
