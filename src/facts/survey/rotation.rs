//! How far a rotation of CAs has come, as the hosts show it.

use super::{Machine, Survey};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::paths;
use crate::facts::pki::ETCD_CA;
use crate::facts::rotation::{FORMAT, Rotation, Stage};

impl Rotation {
    /// From a control plane, or from the backup that one is to start from.
    pub fn of(survey: &Survey) -> Result<Option<Self>> {
        let file_on = |plane: Machine| {
            let path = if plane.facts.is_node() { paths::ROTATION } else { paths::STAGED_ROTATION };
            Some((plane.name().to_owned(), plane.facts.seen.files.get(path)?.bytes.clone()))
        };
        let Some((host, bytes)) = survey.control_plane_machines().find_map(file_on) else { return Ok(None) };
        // The parser's own message could quote a key.
        let rotation = serde_json::from_slice::<Self>(&bytes).ok().filter(|one| one.format <= FORMAT);
        let unreadable = Diagnostic::new(format!("{} is damaged, or is a newer kprov's", paths::ROTATION));
        let hint = "upgrade kprov, or copy the file from another control plane";
        rotation.map(Some).ok_or_else(|| unreadable.on(&host).hint(hint))
    }

    /// The furthest that has begun. Control planes and etcd take each stage first, and only they hold keys.
    pub fn stage(&self, survey: &Survey) -> Stage {
        let stage_on = |holder: Machine| {
            let own = self.cas.iter().filter(|(name, _)| holder.host.is_control_plane() || *name == ETCD_CA);
            own.map(|(name, change)| change.stage_on(name, holder.facts)).max()
        };
        survey.state_holders().filter_map(stage_on).max().unwrap_or(Stage::None)
    }

    /// Whether any host, workers included, still needs the new CA to be trusted.
    pub fn is_new_ca_in_use(&self, survey: &Survey) -> bool {
        let uses = |machine: Machine| {
            self.cas.iter().any(|(name, change)| change.stage_on(name, machine.facts) >= Stage::Reissue)
        };
        survey.machines().any(uses)
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
