//! `etcd backup`. It leaves nothing on the host, and takes no lock, so that it also works beside another run.

use std::io::Write;
use std::time::Duration;

use super::{Pipeline, Result, bad_input};
use crate::crypto;
use crate::diagnostic::Diagnostic;
use crate::engine::Scope;
use crate::facts::paths;
use crate::inventory::Inventory;
use crate::kubeadm::etcd;
use crate::shell::Script;

/// `stored` is the path of a backup on the host, to fetch in place of a new one.
pub async fn fetch(
    pipeline: &Pipeline<'_>,
    inventory: &Inventory,
    scope: &Scope<'_>,
    stored: Option<&str>,
    out: &mut impl Write,
) -> Result<()> {
    let (fleet, surveyed) = pipeline.survey_cluster(inventory, scope).await?;
    let planes =
        surveyed.survey.control_plane_machines().filter(|plane| plane.is_selected() && plane.facts.is_node());
    let none = || bad_input(Diagnostic::new("--limit selects no control plane that answers"));
    let plane = planes.min_by_key(|plane| !plane.is_lead()).ok_or_else(none)?;

    pipeline.phase("backup");
    let session = fleet.session(plane.name())?;
    if let Some(path) = stored {
        let sent = session.download(&Script::new("cat --").arg(path), out).await;
        let sent = sent.and_then(|output| output.or_fail("cannot fetch the backup"));
        return Ok(sent.map(drop).map_err(|error| error.on(plane.name()))?);
    }
    let on_host = format!("{}staging/backup-{}.tar", paths::STATE, crypto::random_hex::<4>()?);
    let fetch = async {
        let make = etcd::backup_functions().then(Script::new("make_backup").arg(&on_host));
        session
            .run_long(&make, Duration::from_secs(3600))
            .await?
            .or_fail("cannot take a snapshot of etcd")?;
        let send = Script::new(r#"trap 'rm -f "$file"' EXIT; cat "$file""#).with("file", &on_host);
        session.download(&send, out).await?.or_fail("cannot fetch the backup")
    };
    fetch
        .await
        .map_err(|error| error.on(plane.name()).or_hint("`kprov status` shows whether etcd has a leader"))?;
    Ok(())
}
