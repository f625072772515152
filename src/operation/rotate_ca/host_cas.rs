//! A control plane's or an etcd member's CAs, certificates and kubeconfigs, and the restarts that load them.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::goal::Goal;
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::facts::key_pair::{certificates_in, public_keys_in};
use crate::facts::pki::{self, CREDENTIALS, ETCD_CA, Pki};
use crate::facts::rotation::{CaChange, KeyPair, Stage};
use crate::facts::static_pod::StaticPod;
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::pki::{rotating, users};
use crate::kubeadm::renewal;
use crate::kubeadm::restart::{self, API_PODS};
use crate::kubeadm::static_pod;
use crate::resource::{Change, Disruption, Need, Resource};
use crate::shell::Script;

const SUPER_ADMIN: &str = "/etc/kubernetes/super-admin.conf";
const MANAGER: Target = Target::KubeControllerManager;

pub struct RotateHostCas<'a>(pub Machine<'a>, pub Rc<Goal>);

impl RotateHostCas<'_> {
    /// The rotated CAs whose keys the host holds.
    fn own_cas<'s>(&'s self, seen: &'s Observation) -> impl Iterator<Item = (&'s str, &'s CaChange)> {
        let cas = self.1.rotation.cas.iter().map(|(name, change)| (name.as_str(), change));
        cas.filter(
            |(name, _)| {
                if *name == ETCD_CA { seen.has(paths::ETCD_CA) } else { self.0.host.is_control_plane() }
            },
        )
    }

    fn cluster_ca(&self) -> Option<&CaChange> {
        self.1.cluster_ca().filter(|_| self.0.host.is_control_plane())
    }

    /// Gives the controller manager a file with only the signing CA, or takes that away again.
    fn set_signer(&self, signer: Option<&str>, change: &mut Change, seen: &Observation) -> Result<()> {
        let (machine, flag, path) = (self.0, rotating::signer_flag(), static_pod::manifest_path(MANAGER));
        if let Some(certificate) = signer {
            change.write(seen, paths::SIGNING_CA, certificate, 0o644);
            change.write(seen, rotating::SIGNER_PATCH, rotating::signer_patch()?, 0o600);
        }
        let old = static_pod::manifest_in(MANAGER, seen);
        if StaticPod::of(&old).command.contains(&flag) != signer.is_some() {
            let mut new = old.clone();
            let command =
                new.pointer_mut("/spec/containers/0/command").and_then(|words| words.as_array_mut());
            let command =
                command.ok_or_else(|| Diagnostic::new(format!("{path} is not a valid pod manifest")))?;
            command.retain(|word| *word != *flag);
            command.extend(signer.map(|_| flag.as_str().into()));
            change.then(static_pod::note_old_process(MANAGER));
            change.write(seen, &path, document::to_yaml(&new)?, 0o600);
            change.then(static_pod::await_new_process(machine, MANAGER, &old, &new));
        }
        if signer.is_none() {
            change.remove(seen, rotating::SIGNER_PATCH);
            change.remove(seen, paths::SIGNING_CA);
        }
        Ok(())
    }

    /// The kubelet gets its own in a later task, from a controller manager that has the right CA by then.
    fn needs_reissue(&self, seen: &Observation) -> bool {
        let pki = Pki::of(seen);
        self.own_cas(seen).any(|(name, change)| {
            let signer = change.pairs(self.1.stage).0.public_key();
            let issued =
                CREDENTIALS.into_iter().filter(|one| one.issuer() == Some(name) && one.name != "kubelet");
            let mut used =
                issued.filter(|one| seen.has(&one.files()[0]) && !users(self.0, &one.files()[0]).is_empty());
            used.any(|one| pki.issuers.get(one.name) != Some(&signer))
        })
    }

    fn update_issued(&self, change: &mut Change, seen: &Observation) -> Result<()> {
        let (goal, reissues) = (&self.1, self.needs_reissue(seen));
        let cross = self
            .cluster_ca()
            .and_then(|ca| ca.cross_certificate.as_deref())
            .filter(|_| goal.stage == Stage::Reissue);
        let mut kubeconfigs = seen.files.keys().filter(|path| path.ends_with(".conf"));
        let is_outdated = self.cluster_ca().is_some()
            && (kubeconfigs.any(|path| !goal.is_trusted_by(&seen.text(path)))
                || certificates_in(seen.bytes(paths::API_SERVER_CERTIFICATE)).get(1).map(String::as_str)
                    != cross);
        if !reissues && !is_outdated {
            return Ok(());
        }
        let mut script = renewal::functions(self.0.inventory)?.then("make_draft");
        if reissues {
            script = script.then("renew_draft");
            change.summary += ", and reissue the certificates";
        }
        if self.cluster_ca().is_some() {
            script = script.then(Script::new("edit_kubeconfigs").arg(goal.trust_edit()));
            script = script.then(Script::new("set_chain").arg(cross.unwrap_or_default().trim_end()));
        }
        let script = script.then("install_draft");
        change.long("replacing certificates and kubeconfigs", Duration::from_secs(300), script);
        Ok(())
    }

    /// etcd reads its own certificates at each handshake, and whom it trusts only when it starts.
    fn restart(&self, change: &mut Change, seen: &Observation) {
        let (machine, is_changed) = (self.0, !change.steps.is_empty());
        let is_owed = |pod| seen.has(&paths::pending(&restart::note(pod)));
        let keys = |bundle: &[u8]| BTreeSet::from_iter(public_keys_in(bundle));
        let trusts_others =
            self.1.rotation.cas.get(ETCD_CA).is_some_and(|ca| {
                keys(ca.bundle(self.1.stage).as_bytes()) != keys(seen.bytes(paths::ETCD_CA))
            });
        let mut notes = Vec::new();
        if machine.holds_etcd() && seen.has(paths::ETCD_CA) && (trusts_others || is_owed(Target::Etcd)) {
            restart::pods(machine, &[Target::Etcd], seen, change);
            notes.push(restart::note(Target::Etcd));
        }
        if machine.host.is_control_plane() && (is_changed || API_PODS.into_iter().any(is_owed)) {
            restart::clients_of_the_ca(machine, seen, change);
            notes.extend(API_PODS.map(restart::note));
            change.then(Script::new("rm -f").arg(paths::pending(&MANAGER.name())));
        }
        for note in &notes {
            change.mark_pending(note);
            change.then(Script::new("rm -f").arg(paths::pending(note)));
        }
    }
}

impl Resource for RotateHostCas<'_> {
    fn probe(&self) -> Probe {
        let own = [SUPER_ADMIN, paths::SIGNING_CA, rotating::SIGNER_PATCH, paths::MANIFESTS, paths::PENDING];
        Probe::paths(pki::files()).and(Probe::paths(own))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let stage = self.1.stage;
        let mut change = Change::new(stage.summary());
        // The controller manager must have its own file for as long as ca.crt holds two.
        let signer = self.cluster_ca().map(|ca| &*ca.pairs(stage).0.certificate);
        if signer.is_some() && stage.trusts_both() {
            self.set_signer(signer, &mut change, seen)?;
        }
        for (name, ca) in self.own_cas(seen) {
            let path = format!("{}{name}.crt", paths::PKI);
            let known = [&ca.old, &ca.new].map(KeyPair::public_key);
            if public_keys_in(seen.bytes(&path)).iter().any(|key| !known.contains(key)) {
                return Err(Diagnostic::new(format!(
                    "{path} holds a CA that is neither this rotation's old nor its new one"
                ))
                .hint("if another run has rotated it meanwhile, run again"));
            }
            change.amend(seen, &path, ca.bundle(stage));
            change.write_secret(seen, &format!("{}{name}.key", paths::PKI), Some(&ca.pairs(stage).0.key));
        }
        self.update_issued(&mut change, seen)?;
        if signer.is_some() && !stage.trusts_both() {
            self.set_signer(None, &mut change, seen)?;
        }
        self.restart(&mut change, seen);
        change.disruption = Disruption::TakesTurn;
        Ok(change.into())
    }
}
