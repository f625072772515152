//! `etcd backup`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::console::Console;
use super::remote::Remote;
use super::shared::{CommandResult, Status, load};
use crate::diagnostic::{Context, Diagnostic};
use crate::lifecycle::backup_file::Backup;
use crate::operation::{backup, bad_input};
use crate::report::{self, clean};
use crate::text::timestamp;

pub async fn run(remote: &Remote, out: Option<&Path>, stored: Option<&str>) -> CommandResult {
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

    let console = Console::for_reading(remote);
    backup::fetch(&console.pipeline(), &inventory, &remote.whoever_answers(&inventory)?, stored, &mut draft)
        .await?;
    let backup = Backup::read(draft.path())?;
    draft.as_file().sync_all().context(&unwritable)?;
    draft.persist_noclobber(&out).context(&unwritable)?;
    console.progress.finish();
    match remote.local.wants_json() {
        true => report::json_line(&report::with_verdict(
            json!({"path": out.to_string_lossy(), "backup": backup}),
            true,
        )),
        false => report::to_stdout(&clean(&format!(
            "Wrote {}: cluster {} at {}. It holds the cluster's keys, so keep it safe.\n",
            out.display(),
            backup.cluster,
            backup.kubernetes
        ))),
    }
    Ok(Status::Done)
}
