//! `etcd backup`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::arguments::Remote;
use super::{CommandResult, Status, bad_input, load, reach};
use crate::crypto;
use crate::diagnostic::{Context, Diagnostic};
use crate::engine::event::Event;
use crate::facts::paths;
use crate::kubeadm::etcd;
use crate::lifecycle::archive::Backup;
use crate::report::progress::Progress;
use crate::report::{self, clean};
use crate::shell::Script;
use crate::text::timestamp;

pub async fn run(remote: &Remote, out: Option<&Path>) -> CommandResult {
    let (inventory, _) = load(&remote.local.inventory)?;
    let now = timestamp();
    let out = out.map_or_else(|| format!("{}-{now}.tar", inventory.cluster.name).into(), PathBuf::from);
    if out.exists() {
        return Err(bad_input(
            Diagnostic::new(format!("{} exists", out.display())).hint("name another file with --out"),
        ));
    }
    let unwritable = format!("cannot write {}", out.display());
    let mut draft = crate::draft::beside(&out).context(&unwritable).map_err(bad_input)?;

    let progress = Progress::new(false);
    let tell = |event: Event| progress.tell(event);
    let (fleet, surveyed) = reach::cluster(remote, &inventory, &progress, &tell).await?;
    let planes = surveyed
        .survey
        .control_plane_machines()
        .filter(|machine| machine.is_selected() && machine.facts.is_node());
    let machine = planes
        .min_by_key(|machine| !machine.is_lead())
        .ok_or_else(|| bad_input(Diagnostic::new("--limit selects no control plane that answers")))?;

    progress.phase("backup");
    let (session, on_host) = (
        fleet.session(machine.name())?,
        format!("{}staging/backup-{}.tar", paths::STATE, crypto::random_hex::<4>()?),
    );
    let fetch = async {
        let make = etcd::backup_functions().then(Script::new("make_backup").arg(&on_host));
        session
            .run_long(&make, Duration::from_secs(3600))
            .await?
            .or_fail("cannot take a snapshot of etcd")?;
        let send = Script::new(r#"trap 'rm -f "$file"' EXIT; cat "$file""#).with("file", &on_host);
        session.download(&send, &mut draft).await?.or_fail("cannot fetch the backup")
    };
    fetch.await.map_err(|error| {
        error.on(machine.name()).or_hint("`kprov status` shows whether etcd has a leader")
    })?;
    let backup = Backup::read(draft.path())?;
    draft.as_file().sync_all().context(&unwritable)?;
    draft.persist_noclobber(&out).context(&unwritable)?;
    progress.finish();
    match remote.local.wants_json() {
        true => report::json_line(&json!({"path": out.to_string_lossy(), "backup": backup})),
        false => report::to_stdout(&clean(&format!(
            "Wrote {}: cluster {} at {}. It holds the cluster's keys, so keep it safe.\n",
            out.display(),
            backup.cluster,
            backup.kubernetes
        ))),
    }
    Ok(Status::Done)
}
