//! A new key for the tokens of service accounts. The old one is trusted until the kubelets have renewed the pods' tokens.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use indexmap::IndexSet;

use super::rounds::{Edit, Rotation, Urgency, records};
use crate::addon::restart::RestartSystemPods;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::key_pair::{blocks, public_half_of, public_key_in};
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::Target;
use crate::kubeadm::pki;
use crate::kubeadm::pki::key_rotation::{Key, Round};
use crate::playbook::{Task, boxed};
use crate::resource::{Change, Need, Resource};
use crate::shell::Script;
use crate::text::joined;

const PRIVATE: &str = "/etc/kubernetes/pki/sa.key";
const PUBLIC: &str = "/etc/kubernetes/pki/sa.pub";
/// A kubelet renews a pod's token after 80% of its hour.
const RENEWAL_SECONDS: i64 = 3600;

const TRUSTED: &str = "trusted keys";
const TRUSTS: &str = include_str!("sh/trusts.sh");

const PODS_BREAK: &str = "every token of the old key is refused from here on. A running pod of yours \
    is shut out of the API until it restarts or its kubelet renews its token, which takes up to an hour";
const TOKENS_BREAK: &str = "every token of the old key is refused from here on: those copied out of the cluster, \
    those of pods that read theirs only once, and those made to last over an hour";

fn pem(label: &str, der: &[u8]) -> String {
    let lines = der.chunks(48).map(|line| BASE64_STANDARD.encode(line));
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", joined(lines, "\n"))
}

/// Each key of a sa.pub by itself.
fn public_keys(file: &str) -> Vec<String> {
    blocks(file.as_bytes()).iter().map(|block| pem(&block.label, &block.contents)).collect()
}

/// The `kid` that Kubernetes gives a public key.
fn id_of(public: &str) -> String {
    let der = blocks(public.as_bytes()).pop().map(|block| block.contents).unwrap_or_default();
    BASE64_URL_SAFE_NO_PAD.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &der))
}

struct Pair {
    private: String,
    public: String,
}

impl Pair {
    /// Of the kind that kubeadm makes.
    fn generate() -> Result<Self> {
        let generate = || {
            let pair = KeyPair::generate(KeySize::Rsa2048)?;
            let private = pem("PRIVATE KEY", pair.as_der()?.as_ref());
            Ok::<_, aws_lc_rs::error::Unspecified>(Self {
                private,
                public: pem("PUBLIC KEY", pair.public_key().as_der()?.as_ref()),
            })
        };
        generate().context("cannot generate a key")
    }

    fn on_host(files: &Observation) -> Option<Self> {
        let own = public_half_of(files.bytes(PRIVATE))?;
        let mut listed = public_keys(&files.text(PUBLIC)).into_iter();
        let public = listed.find(|public| public_key_in(public.as_bytes()).as_ref() == Some(&own))?;
        Some(Self { private: files.text(PRIVATE), public })
    }
}

pub fn probe(plane: Machine) -> Probe {
    let ask = plane.kubectl().then("kube get --raw /openid/v1/jwks").with("seconds", 10);
    Probe::paths([PRIVATE, PUBLIC]).command(TRUSTED, ask)
}

fn check_fit(plane: Machine, seen: &Observation) -> Result<()> {
    let is_read = |path| pki::users(plane, path).contains(&Target::KubeApiserver.name());
    if !is_read(PRIVATE) || !is_read(PUBLIC) {
        return Err(Diagnostic::new(format!("the API server does not use {PRIVATE} and {PUBLIC}"))
            .hint("kprov rotates only the key that kubeadm made"));
    }
    if Pair::on_host(seen).is_none() {
        let error =
            Diagnostic::new(format!("{PRIVATE} is missing or damaged, or {PUBLIC} lacks its public key"));
        return Err(error.hint("`kprov doctor` says how to repair it"));
    }
    // One that a killed run left restarting is waited for at its turn.
    if !Key::ServiceAccount.is_rotating(plane.survey) {
        let asked = seen.output(TRUSTED)?;
        asked.or_fail(
            "the API server does not list the keys that it trusts, so a rotation could not be verified",
        )?;
    }
    Ok(())
}

pub struct Planned {
    pub tasks: Vec<Task>,
    /// If the old key stays trusted: in how many seconds after these tasks it can go.
    pub wait: Option<i64>,
}

/// Each control plane comes with what `probe` saw.
pub fn tasks(lead: Machine, planes: Vec<(Machine, Observation)>, urgency: Urgency) -> Result<Planned> {
    let (survey, key) = (lead.survey, Key::ServiceAccount);
    for (plane, seen) in &planes {
        check_fit(*plane, seen).map_err(|error| error.on(plane.name()))?;
    }
    // A key that no host signs with yet is on no host. A rerun makes another, and retires that one with the old.
    let recorded = records(key, survey)?;
    let mut pairs = planes.iter().filter_map(|(_, files)| Pair::on_host(files));
    let begun = pairs.find(|pair| recorded.iter().any(|progress| progress.key == id_of(&pair.public)));
    let new = begun.filter(|_| urgency != Urgency::Leaked).map_or_else(Pair::generate, Ok)?;
    let id = id_of(&new.public);
    let mut trusted: IndexSet<String> =
        planes.iter().flat_map(|(_, files)| public_keys(&files.text(PUBLIC))).collect();
    trusted.shift_remove(&new.public);
    let mut wait = 0;
    for (plane, _) in &planes {
        let waited = key.progress(*plane)?.map_or(0, |progress| plane.facts.time.saturating_sub(progress.at));
        wait = wait.max(RENEWAL_SECONDS.saturating_sub(waited));
    }

    let mut rotation = Rotation::new(key, id.clone(), planes)?;
    let is_retiring = recorded.iter().any(|progress| progress.key == id && progress.round == Round::Retire);
    // A run that was cut off at its very end has deleted some of the records.
    for plane in rotation.planes.iter_mut().filter(|_| is_retiring) {
        plane.reached = plane.reached.max(Some((Round::Use, true)));
    }
    let accept = Edit {
        round: Round::Accept,
        summary: "have the API server trust the new service account key too",
        path: PUBLIC,
        content: &(joined(&trusted, "") + &new.public),
        suffices: &|file| public_keys(file).contains(&new.public),
        readers: &[Target::KubeApiserver],
        check: Some(Script::new(TRUSTS).over([""; 0]).with("id", &id)),
        warnings: Vec::new(),
    };
    rotation.add_round("accept-new-key", &accept);
    let sign = Edit {
        round: Round::Use,
        summary: "sign tokens with the new key",
        path: PRIVATE,
        content: &new.private,
        suffices: &|file| file == new.private,
        readers: &[Target::KubeApiserver, Target::KubeControllerManager],
        check: Some(sh!("signs").with("id", &id)),
        warnings: Vec::new(),
    };
    if rotation.add_round("use-new-key", &sign) {
        wait = RENEWAL_SECONDS;
    }
    if wait > 0 && urgency == Urgency::Routine && !is_retiring {
        return Ok(Planned { tasks: rotation.into_tasks(), wait: Some(wait) });
    }

    // Before the old key goes: a kube-proxy that is shut out of the API would leave every pod without it.
    let annotation = ("kprov/service-account-key", id.clone());
    rotation.tasks.push(Task::of_command("restart-system-pods", move |machine| {
        machine.is_lead().then(|| RestartSystemPods::new(machine, annotation.clone()).map(boxed)).transpose()
    }));
    let retire = Edit {
        round: Round::Retire,
        summary: "stop trusting the old key",
        path: PUBLIC,
        content: &new.public,
        suffices: &|file| file == new.public,
        check: Some(Script::new(TRUSTS).over(trusted.iter().map(|old| id_of(old))).with("id", &id)),
        warnings: vec![if wait > 0 { PODS_BREAK } else { TOKENS_BREAK }.into()],
        // The controllers hold tokens of the old key.
        ..sign
    };
    rotation.add_round("retire-old-key", &retire);
    rotation.tasks.push(Task::of_command("reissue-tokens", move |machine| {
        Ok(machine.is_lead().then(|| boxed(TokenSecrets { lead: machine, key_id: id.clone() })))
    }));
    Ok(Planned { tasks: rotation.finish(lead, urgency), wait: None })
}

/// The tokens that are kept in Secrets, which nothing renews.
struct TokenSecrets<'a> {
    lead: Machine<'a>,
    key_id: String,
}

const TOKENS: &str = "tokens";

fn key_id_in(encoded_token: &str) -> Option<String> {
    let token = String::from_utf8(BASE64_STANDARD.decode(encoded_token).ok()?).ok()?;
    let header = BASE64_URL_SAFE_NO_PAD.decode(token.split_once('.')?.0).ok()?;
    serde_json::from_slice::<serde_json::Value>(&header).ok()?["kid"].as_str().map(String::from)
}

impl Resource for TokenSecrets<'_> {
    fn probe(&self) -> Probe {
        Probe::default().command(TOKENS, self.lead.kubectl().then(sh!("list_tokens")))
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let listed = seen.printed_or(TOKENS, "cannot list the Secrets that hold tokens")?;
        let secrets = listed.lines().filter_map(|line| line.split_once(' '));
        let is_old = |(_, token): &(&str, &str)| key_id_in(token).as_ref() != Some(&self.key_id);
        let old: Vec<&str> = secrets.filter(is_old).map(|(name, _)| name).collect();
        if old.is_empty() {
            return Ok(Need::Nothing);
        }
        let mut change = Change::new(format!("issue new tokens into the Secrets {}", joined(&old, ", ")));
        change.warnings.push("whoever has a copy of one of these tokens needs the new one".into());
        let on_each = |script| self.lead.kubectl().then(Script::new(script).over(&old));
        change.long(
            "clearing the old tokens",
            std::time::Duration::from_secs(3600),
            on_each(include_str!("sh/empty_tokens.sh")),
        );
        change.wait(
            "waiting for the new tokens",
            self.lead.timeout(),
            on_each(include_str!("sh/are_filled.sh")),
        );
        Ok(change.into())
    }
}
