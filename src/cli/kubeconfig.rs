//! `kubeconfig`: admin access, from the first selected control plane that has it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::{Value, json};

use super::arguments::Remote;
use super::{CommandResult, Status, bad_input, load, reach};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::{self, items};
use crate::engine::fleet::observe_on;
use crate::facts::survey::Survey;
use crate::facts::{Facts, paths};
use crate::inventory::host::Host;
use crate::inventory::select::select;
use crate::inventory::{Inventory, read_text};
use crate::report::progress::Progress;
use crate::report::{self, clean};
use crate::shell::quote;
use crate::text::https_url;
use crate::transport::{Connector, Session};

const ADMIN: &str = "/etc/kubernetes/admin.conf";

pub async fn run(remote: &Remote, out: Option<&Path>) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let name = &*inventory.cluster.name;
    let out = out.map_or_else(|| format!("{name}.kubeconfig").into(), PathBuf::from);
    let to_stdout = out == Path::new("-");
    if !to_stdout {
        refuse_to_lose(&out, name).map_err(bad_input)?;
    }
    let connector = reach::connector(remote, &Progress::new(false));
    let mut fetched = Err(Diagnostic::new("--limit selects no control plane").hint("leave --limit out"));
    for host in select(&inventory, &remote.limit)
        .map_err(bad_input)?
        .into_iter()
        .filter(|host| host.is_control_plane())
    {
        fetched = fetch(&connector, &inventory, host).await.map_err(|error| error.on(&host.name));
        if fetched.is_ok() {
            break;
        }
    }
    let config = fetched?;
    let json = remote.local.wants_json();
    if to_stdout {
        report::to_stdout(&if json { format!("{config:#}\n") } else { document::to_yaml(&config)? });
        return Ok(Status::Done);
    }
    let out = save(&out, &document::to_yaml(&config)?).context(format!("cannot write {}", out.display()))?;
    match json {
        true => report::json_line(
            &json!({"path": out.to_string_lossy(), "server": config["clusters"][0]["cluster"]["server"]}),
        ),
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

async fn fetch(connector: &Rc<Connector>, inventory: &Inventory, host: &Host) -> Result<Value> {
    let session = Session::open(connector, &host.ssh).await?;
    let facts =
        Facts::parse(observe_on(&session, &[Facts::probe().path(ADMIN)]).await?.pop().unwrap_or_default());
    let name = &*inventory.cluster.name;
    let mut config = document::from_yaml(&facts.seen.text(ADMIN), ADMIN)?;
    if facts.seen.text(paths::CLUSTER_NAME).trim() != name || !config["clusters"][0]["cluster"].is_object() {
        let hint = format!("run `kprov apply {}`", inventory.file());
        return Err(
            Diagnostic::new(format!("the host is not a control plane of the cluster {name}")).hint(hint)
        );
    }
    let survey = Survey::new(inventory, [(host.name.as_str(), facts)].into(), &[host])?;
    // Only the hosts can resolve the default endpoint's name.
    if let Some(machine) = survey.machine(host).filter(|_| inventory.cluster.endpoint.is_none()) {
        let address = inventory.cluster.virtual_ip.as_ref().map_or(machine.address(), |vip| vip.address.0);
        config["clusters"][0]["cluster"]["server"] = https_url(address, inventory.cluster.api_port()).into();
    }
    Ok(config)
}
