//! Copying shared keys from a peer, and issuing certificates and kubeconfigs from the CA.

use super::{BadFile, Remedy, bad_files_in, users};
use crate::diagnostic::Result;
use crate::document::strings;
use crate::facts::pki::{self, CREDENTIALS, Credential, Defect, Kind, Pki};
use crate::facts::{Machine, Observation, Probe, paths};
use crate::inventory::Target;
use crate::kubeadm::restart;
use crate::kubeadm::tasks::serving_names;
use crate::kubeadm::{backup, config, scripts};
use crate::resource::{Action, Change, Need, Resource};
use crate::shell::Script;
use crate::text::joined;

pub struct Certificates<'a>(pub Machine<'a>);

fn short_name(path: &str) -> &str {
    path.trim_start_matches(paths::PKI).trim_start_matches("/etc/kubernetes/")
}

impl<'a> Certificates<'a> {
    /// `None` where the facts show nothing that this could repair.
    pub fn new(machine: Machine<'a>) -> Option<Self> {
        let this = Self(machine);
        (!this.repairs(&machine.facts.pki).is_empty()).then_some(this)
    }

    fn repairs(&self, pki: &Pki) -> Vec<(BadFile, Credential, Remedy<'a>)> {
        let with_remedy = |file: BadFile| {
            let remedy = file.remedy(self.0).filter(|remedy| !matches!(remedy, Remedy::BootstrapKubelet))?;
            file.credential().map(|credential| (file, credential, remedy))
        };
        bad_files_in(self.0, pki).into_iter().filter_map(with_remedy).collect()
    }

    fn used_files(&self, credential: Credential) -> Vec<String> {
        credential.files().into_iter().filter(|path| !users(self.0, path).is_empty()).collect()
    }

    fn copy(&self, credential: Credential, peer: Machine, change: &mut Change) -> String {
        let files = self.used_files(credential);
        let names = || files.iter().map(|path| short_name(path));
        change.then(Action::Relay {
            from: peer.name().into(),
            produce: Script::new("tar -c -h -C").arg(paths::PKI).args(names()),
            consume: sh!("receive_keys")
                .over(names())
                .with("pki", paths::PKI)
                .with("backups", paths::BACKUPS),
        });
        change.then(backup::tidy(self.0.inventory));
        let summary = format!("copy {} from {}", joined(names(), " and "), peer.name());
        change.creates.extend(files);
        summary
    }

    fn issue(&self, credential: Credential, change: &mut Change, seen: &Observation) -> Result<String> {
        let (machine, files) = (self.0, credential.files());
        let mut cluster = config::cluster_with_local_etcd(machine.inventory, &[])?;
        if files[0] == paths::API_SERVER_CERTIFICATE {
            let mut names = serving_names::issued(seen.bytes(&files[0])).unwrap_or_default();
            // Only a certificate that this cluster's CA signed says which names somebody has added.
            names.retain(|_| !machine.facts.pki.defects.contains_key(&files[0]));
            names.extend(strings(&cluster["apiServer"]["certSANs"]).map(String::from));
            cluster["apiServer"]["certSANs"] = serde_json::json!(names);
        }
        if credential.kind == Kind::Kubeconfig {
            change.then(scripts::issue_kubeconfig(machine, &cluster, credential.name, &files[0])?);
        } else {
            // kubeadm issues only what is wholly absent.
            change.then(Script::new("rm -f").args(&files));
            change.then(scripts::issue(machine, cluster, &credential.name.replace('/', "-"))?);
        }
        let summary = format!("issue {}", short_name(&files[0]));
        change.creates.extend(files);
        Ok(summary)
    }

    /// Adds the steps, and returns the files that they replace. `seen` has `probe`.
    pub fn repair(&self, change: &mut Change, seen: &Observation) -> Result<Vec<BadFile>> {
        let (machine, repairs) = (self.0, self.repairs(&Pki::of(seen)));
        let gets_another = |ca: &str| {
            let is_other = |file: &BadFile| matches!(file.defect, Defect::UnlikePeers | Defect::Replaced);
            repairs.iter().any(|(file, credential, _)| credential.name == ca && is_other(file))
        };
        let mut done = Vec::new();
        for credential in CREDENTIALS {
            let own = repairs.iter().find(|(_, other, _)| *other == credential).map(|(.., remedy)| *remedy);
            let follows_ca =
                credential.issuer().is_some_and(gets_another) && !self.used_files(credential).is_empty();
            match own.or(follows_ca.then_some(Remedy::Issue)) {
                Some(Remedy::CopyFrom(peer)) => done.push(self.copy(credential, peer, change)),
                Some(Remedy::Issue) => done.push(self.issue(credential, change, seen)?),
                Some(Remedy::TakeFromKubeconfig) => {
                    let ca = machine.facts.pki.ca_of_kubeconfigs.as_deref().unwrap_or_default();
                    change.write(seen, paths::CA, ca, 0o644);
                    done.push("take ca.crt from a kubeconfig".into());
                }
                _ => {}
            }
        }
        change.summary = joined(done, ", ");
        change.reasons.extend(repairs.iter().map(|(file, ..)| file.to_string()));
        Ok(repairs.into_iter().map(|(file, ..)| file).collect())
    }
}

impl Resource for Certificates<'_> {
    fn probe(&self) -> Probe {
        Probe::paths(pki::files())
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let mut change = Change::default();
        let replaced = self.repair(&mut change, seen)?;
        mark_readers(self.0, &replaced, &mut change);
        Ok(change.into())
    }
}

/// With the API down, a process may be one that is about to exit again.
fn is_serving(machine: Machine, pod: Target) -> bool {
    machine.facts.is_running(&pod.name()) && (machine.survey.view.is_some() || pod != Target::KubeApiserver)
}

/// A process that serves has read a file that is missing or damaged now while it was still whole, and is left alone.
fn mark_readers(machine: Machine, replaced: &[BadFile], change: &mut Change) {
    for pod in Target::PODS {
        let is_affected = |file: &BadFile| {
            let files = file.credential().into_iter().flat_map(|credential| credential.files());
            let reads_it = files.into_iter().any(|path| users(machine, &path).contains(&pod.name()));
            reads_it && (file.is_loadable() || !is_serving(machine, pod))
        };
        if replaced.iter().any(is_affected) {
            change.mark_pending(&restart::note(pod));
        }
    }
}
