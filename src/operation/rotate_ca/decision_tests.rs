//! Facts in, changes out: what each stage of a rotation writes, reissues and restarts.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use serde_json::json;

use super::goal::Goal;
use super::tasks::of_stage;
use crate::facts::certificates::KUBELET_CLIENT;
use crate::facts::fixture::Fixture;
use crate::facts::paths;
use crate::facts::pki::{CLUSTER_CA, ETCD_CA};
use crate::facts::rotation::Stage::{self, Distrust, Reissue, Trust};
use crate::facts::rotation::{CaChange, FORMAT, KeyPair, Rotation};
use crate::facts::view::RECORDS;
use crate::inventory::Target;
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::pki::rotating;
use crate::kubeadm::{backup, restart, static_pod};
use crate::resource::Need;
use crate::resource::decision_fixture::{decides, effects, look, milestones, verdict};

/// Three CAs, and a certificate from each of the first two.
static PAIRS: LazyLock<BTreeMap<&str, KeyPair>> = LazyLock::new(|| {
    let make = r#"new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -subj "/CN=$1" -keyout "$1.key" -out "$1.crt" $2; }
        new stranger; for ca in old new; do new $ca; new of-$ca "-CA $ca.crt -CAkey $ca.key"; done"#;
    let folder = tempfile::tempdir().unwrap();
    let made = std::process::Command::new("sh").args(["-ec", make]).current_dir(&folder).output();
    assert!(made.unwrap().status.success());
    let read = |name, end| std::fs::read_to_string(folder.path().join(format!("{name}.{end}"))).unwrap();
    let pair = |name| (name, KeyPair { certificate: read(name, "crt"), key: read(name, "key") });
    ["old", "new", "stranger", "of-old", "of-new"].map(pair).into()
});

fn ca() -> CaChange {
    CaChange { old: PAIRS["old"].clone(), new: PAIRS["new"].clone(), cross_certificate: None }
}

fn rotation(name: &str) -> Rotation {
    Rotation { format: FORMAT, id: "1".into(), cas: [(name.into(), ca())].into() }
}

/// One host, during the rotation of one CA.
struct Case {
    cluster: Fixture,
    host: &'static str,
    rotated: &'static str,
}

impl Case {
    /// The host has been through `stage`.
    fn at(host: &'static str, rotated: &'static str, stage: Stage) -> Self {
        let (ca, case) = (ca(), Self { cluster: Fixture::of(&["cp1", "w1"]), host, rotated });
        let (signer, issued) = (ca.pairs(stage).0, &PAIRS[if stage < Reissue { "of-old" } else { "of-new" }]);
        let has_own_signer = rotated == CLUSTER_CA && stage.trusts_both();
        let command = Vec::from_iter(has_own_signer.then(rotating::signer_flag));
        let manager = json!({"spec": {"containers": [{"name": "manager", "command": command}]}});
        let kubeconfig = json!({
            "clusters": [{"cluster": {"server": "https://192.0.2.1:6443"}}],
            "users": [{"user": {"client-certificate": KUBELET_CLIENT, "client-key": KUBELET_CLIENT}}],
        });
        let mut case = case
            .with(&format!("{}{rotated}.crt", paths::PKI), &ca.bundle(stage))
            .with(&format!("{}{rotated}.key", paths::PKI), &signer.key)
            .with(&static_pod::manifest_path(Target::KubeControllerManager), &manager.to_string())
            .with(&static_pod::manifest_path(Target::Etcd), "{}")
            .with("/etc/kubernetes/kubelet.conf", &kubeconfig.to_string())
            .with(KUBELET_CLIENT, &format!("{}{}", issued.certificate, issued.key))
            .with(&format!("{}etcd/healthcheck-client.crt", paths::PKI), &issued.certificate)
            .with(&format!("{}etcd/healthcheck-client.key", paths::PKI), &issued.key);
        if has_own_signer {
            case = case
                .with(paths::SIGNING_CA, &signer.certificate)
                .with(rotating::SIGNER_PATCH, &rotating::signer_patch().unwrap());
            case.cluster.facts.get_mut(host).unwrap().seen.files.get_mut(paths::SIGNING_CA).unwrap().mode =
                0o644;
        }
        case
    }

    fn with(mut self, path: &str, text: &str) -> Self {
        self.cluster.put(self.host, path, text);
        self
    }

    fn recorded(mut self, stage: Stage) -> Self {
        let data = json!({"ca-rotation": json!({"id": "1", "stage": stage, "trusted_since": 5}).to_string()});
        self.cluster.objects.push(json!({"kind": "ConfigMap", "metadata": {"name": RECORDS}, "data": data}));
        self
    }

    /// What the task of this name does on the way to `stage`.
    fn task(&self, name: &str, stage: Stage) -> String {
        let survey = self.cluster.survey(&[]);
        let goal = Rc::new(Goal { rotation: rotation(self.rotated), stage, revokes_tokens: false });
        let task = of_stage(&goal, &survey).unwrap().into_iter().find(|task| task.name == name).unwrap();
        let (machine, seen) = look(&survey, self.host);
        let resource = task.resource.unwrap();
        let resource = resource.on(machine, &|| Encryption::new(&survey).map(Rc::new)).unwrap();
        let seen = seen.with_output("now", "9");
        let [old, new] = ["old", "new"].map(|name| PAIRS[name].certificate.replace('\n', ""));
        let marks = [
            ("\nmake_draft\nrenew_draft", "reissues"),
            ("certificate='/var/lib/kubelet", "awaits a certificate"),
            (&old, "awaits the old CA's end in pods"),
            (&new, "awaits the new CA in pods"),
            (r#""ca-rotation":"{"#, "records the stage"),
            (r#""ca-rotation":null"#, "drops the record"),
            (&format!("put_file '{}'", backup::KEYS_RETIRED), "notes the retirement"),
            ("aside='/var/backups/kprov/ca-rotation-1", "sets the CAs aside"),
        ];
        let need = resource.map_or(Ok(Need::Nothing), |resource| resource.need(&seen));
        verdict(need, |change| [milestones(change, &marks), effects(change)].concat())
    }
}

const API: &str = "kube-apiserver, kube-scheduler, kube-controller-manager, kubelet; takes a turn";

#[test]
fn etcd_restarts_only_when_whom_it_trusts_changes_or_a_restart_is_owed() {
    let at = |stage| Case::at("cp1", ETCD_CA, stage);
    let go = |from, to| at(from).task("control-plane", to);
    let owed = at(Trust).with(&paths::pending(&restart::note(Target::Etcd)), "");
    decides([
        (go(Stage::None, Trust), &format!("writes ca.crt; restarts etcd, {API}")),
        (go(Trust, Trust), "nothing"),
        (go(Trust, Reissue), &format!("reissues; writes ca.crt, ca.key; restarts {API}")),
        (go(Reissue, Trust), &format!("reissues; writes ca.crt, ca.key; restarts {API}")),
        (go(Reissue, Distrust), &format!("writes ca.crt; restarts etcd, {API}")),
        (go(Distrust, Distrust), "nothing"),
        (owed.task("control-plane", Trust), "restarts etcd; takes a turn"),
    ]);
}

#[test]
fn the_controller_manager_has_its_own_signer_while_both_cas_are_trusted() {
    let go = |from, to| Case::at("cp1", CLUSTER_CA, from).task("control-plane", to);
    let name = |path: &'static str| path.rsplit('/').next().unwrap();
    let (signer, patch, manifest) =
        (name(paths::SIGNING_CA), name(rotating::SIGNER_PATCH), "kube-controller-manager.yaml");
    decides([
        (go(Stage::None, Trust), &format!("writes {signer}, {patch}, {manifest}, ca.crt; restarts {API}")),
        (go(Trust, Trust), "nothing"),
        (go(Trust, Reissue), &format!("writes {signer}, ca.crt, ca.key; restarts {API}")),
        (
            go(Reissue, Distrust),
            &format!("writes ca.crt, {manifest}; deletes {patch}, {signer}; restarts {API}"),
        ),
    ]);
}

#[test]
fn the_files_of_another_rotation_are_never_overwritten() {
    let plane = || Case::at("cp1", CLUSTER_CA, Stage::None);
    let other = Rotation { id: "2".into(), ..rotation(CLUSTER_CA) };
    decides([
        (
            plane().with(paths::CA, &PAIRS["stranger"].certificate).task("control-plane", Trust),
            &format!("refused: {} holds a CA that is neither this rotation's old nor its new one", paths::CA),
        ),
        (plane().task("keep-cas", Trust), "writes rotation.json"),
        (plane().with(paths::ROTATION, &rotation(CLUSTER_CA).to_text()).task("keep-cas", Trust), "nothing"),
        (
            plane().with(paths::ROTATION, &other.to_text()).task("keep-cas", Trust),
            &format!("refused: {} is of another rotation, and holds its keys", paths::ROTATION),
        ),
    ]);
}

#[test]
fn a_kubelet_restarts_for_new_trust_and_gets_a_certificate_only_from_a_new_signer() {
    let at = |stage| Case::at("w1", CLUSTER_CA, stage);
    decides([
        (at(Stage::None).task("kubelet", Trust), "writes ca.crt; restarts kubelet"),
        (at(Trust).task("kubelet", Trust), "nothing"),
        (at(Trust).with(&paths::pending("kubelet"), "").task("kubelet", Trust), "restarts kubelet"),
        (at(Trust).task("kubelet", Reissue), "awaits a certificate; writes ca.crt; restarts kubelet"),
        (at(Reissue).task("kubelet", Distrust), "writes ca.crt; restarts kubelet"),
        (Case::at("w1", ETCD_CA, Stage::None).task("kubelet", Trust), "nothing"),
    ]);
}

#[test]
fn a_stage_is_recorded_only_once_pods_have_its_cas() {
    let lead = || Case::at("cp1", CLUSTER_CA, Trust);
    decides([
        (lead().task("publish", Trust), "awaits the new CA in pods; records the stage"),
        (lead().recorded(Trust).task("publish", Trust), "nothing"),
        (lead().recorded(Trust).task("publish", Reissue), "records the stage"),
        (
            lead().recorded(Reissue).task("publish", Distrust),
            "awaits the old CA's end in pods; drops the record",
        ),
        (lead().task("publish", Distrust), "nothing"),
    ]);
}

#[test]
fn both_cas_are_set_aside_at_either_end_but_only_distrust_retires_one() {
    let plane = || Case::at("cp1", CLUSTER_CA, Trust);
    let rotating = plane().with(paths::ROTATION, &rotation(CLUSTER_CA).to_text());
    decides([
        (rotating.task("finish", Distrust), "notes the retirement; sets the CAs aside"),
        (rotating.task("finish", Stage::None), "sets the CAs aside"),
        (rotating.task("finish", Reissue), "nothing"),
        (plane().task("finish", Distrust), "nothing"),
    ]);
}
