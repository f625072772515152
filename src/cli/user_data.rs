//! `user-data`: makes a token, and prints what a worker boots with.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::answer::{DryRun, show_one};
use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::Diagnostic;
use crate::inventory::Inventory;
use crate::inventory::values::Endpoint;
use crate::kubeadm::config;
use crate::operation::bad_input;
use crate::operation::user_data::{self, Issued, Request};
use crate::report;
use crate::text::joined;
use crate::user_data::Format;

const LONGEST_LIFE: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

#[derive(clap::Args)]
pub struct UserData {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    dry: DryRun,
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
    let request = Request {
        group,
        stand_in: host,
        endpoint: &endpoint,
        ttl: arguments.ttl,
        embeds_ca: !arguments.no_ca,
        format: arguments.format,
        is_dry: arguments.dry.dry_run,
    };
    let console = Console::for_reading(remote);
    let Issued { text, token, ca, lead } =
        user_data::issue(&console.pipeline(), remote.whoever_answers(&inventory)?, &request).await?;
    console.progress.finish();
    if request.is_dry {
        let life = humantime::format_duration(request.ttl);
        let summary = format!("make a bootstrap token for the group {group}, which lasts {life}");
        return show_one(remote, &inventory.cluster.name, vec![lead], "token", summary);
    }
    report::to_stderr(&format!(
        "The token expires at {}. Until then, whoever has this can add a node.\n",
        token.expires
    ));
    // Printed past the mask, as the token is the point of it. Terraform takes only a flat table of text.
    let values = json!({
        "endpoint": endpoint, "ca_base64": BASE64_STANDARD.encode(&ca),
        "ca_hash": format!("sha256:{}", token.secrets.ca_hash), "token": token.secrets.token(), "token_expires": token.expires,
        "labels": config::kubelet_labels(host), "taints": joined(host.taints.iter().chain(&host.registration_taints), ","),
        "user_data": text,
        "ok": "true", "errors": "[]", "warnings": report::masked_json(&report::notices::so_far().warnings).to_string(),
    });
    report::to_stdout(&if remote.local.wants_json() { format!("{values:#}\n") } else { text });
    Ok(Status::Done)
}
