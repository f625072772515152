//! A real API server and Helm. No pod runs here, so the charts' add-ons do not wait.

use std::fs;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::charts::{self, INNER};
use crate::support::depot::{self, Depot};
use crate::support::{Ran, eventually, part, run};
use crate::tracing::Tracing;

pub const APPLY: &str = "apply --yes --tags addons,install-helm";
pub const PLAN: &str = "plan --exit-code --tags addons";

/// Tests that run at the same time take turns on one cluster, each with add-ons of its own names.
pub fn on_cluster(test: impl FnOnce(&Rig)) {
    static SHARED: Mutex<Weak<Mutex<Rig>>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let rig = shared.upgrade().unwrap_or_else(|| Arc::new(Mutex::new(Rig::built(&["cp1"], ""))));
    *shared = Arc::downgrade(&rig);
    drop(shared);
    test(&rig.lock().unwrap_or_else(PoisonError::into_inner));
}

pub fn set(rig: &Rig, helm: &str, add_ons: &str) {
    rig.set(&format!("all.helm.version = '{helm}'\n{add_ons}"));
}

pub fn chart(rig: &Rig, name: &str, more: &str) -> String {
    charts::write(&rig.path(""), name, false);
    format!("[addons.{name}]\nchart = '{name}'\nwait = false\n{more}\n")
}

pub fn manifest(rig: &Rig, name: &str, objects: &[Value]) -> String {
    let documents: Vec<String> = objects.iter().map(Value::to_string).collect();
    fs::write(
        rig.path(&format!("{name}.yaml")),
        format!("---\n# nothing\n---\n{}", documents.join("\n---\n")),
    )
    .unwrap();
    format!("[addons.{name}]\nmanifest = '{name}.yaml'\n")
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn get(rig: &Rig, object: &str) -> Value {
    serde_json::from_str(&rig.kubectl(&format!("get {object} --ignore-not-found -o json")))
        .unwrap_or_default()
}

fn revisions(rig: &Rig, name: &str) -> usize {
    rig.kubectl(&format!("get secrets -l owner=helm,name={name} -o name")).lines().count()
}

#[test]
fn a_definition_of_any_size_is_established_before_its_objects_and_a_rerun_changes_nothing() {
    on_cluster(|rig| {
        let thing = json!({"apiVersion": "big.test/v1", "kind": "Thing", "metadata": {"name": "one", "namespace": "big"}, "size": 3});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "big"}});
        rig.set(&manifest(rig, "big", &[thing, charts::definition("big", &"x".repeat(400_000)), namespace]));

        rig.kprov(PLAN).exits(3).says("+CustomResourceDefinition/things.big.test").says("+Thing/one");
        rig.kprov(APPLY).exits(0);

        assert_eq!(get(rig, "-n big things.big.test/one")["size"], 3);
        rig.kprov(PLAN).exits(0);
    });
}

#[test]
fn dollars_braces_and_yaml_inside_an_object_arrive_unchanged() {
    on_cluster(|rig| {
        let plain = manifest(
            rig,
            "alerts",
            &[config_map("alerts", json!({"inner.yaml": INNER, "script": "${HOME}"}))],
        );
        set(rig, "4.2.0", &(plain + &chart(rig, "texts", "values.text = 'a$1b$HOME'")));

        rig.kprov(APPLY).exits(0);

        assert_eq!(get(rig, "configmap/alerts")["data"], json!({"inner.yaml": INNER, "script": "${HOME}"}));
        assert_eq!(get(rig, "configmap/texts")["data"], json!({"inner.yaml": INNER, "text": "a$1b$HOME"}));
        assert!(get(rig, "configmap/smuggled").is_null());
    });
}

#[test]
fn an_edit_with_kubectl_shows_in_the_plan_and_is_mended_with_no_new_revision() {
    on_cluster(|rig| {
        for (helm, name) in [("3.15.1", "three"), ("4.2.0", "four")] {
            let plain = manifest(
                rig,
                &format!("{name}-plain"),
                &[config_map(&format!("{name}-plain"), json!({"a": "kept"}))],
            );
            set(rig, helm, &(plain + &chart(rig, name, "")));
            rig.kprov(APPLY).exits(0);
            rig.kubectl(&format!(
                r#"patch configmap {name}-plain -p '{{"data": {{"a": "edited", "theirs": "stays"}}}}'"#
            ));
            rig.kubectl(&format!(
                r#"patch secret {name} -p '{{"stringData": {{"password": "typed-by-hand"}}}}'"#
            ));
            rig.kubectl(&format!("set image deployment/{name} main=other"));
            rig.kubectl(&format!("delete configmap {name}"));

            let plan = rig
                .kprov(PLAN)
                .exits(3)
                .says("-  a: edited")
                .says("image: other")
                .says(&format!("+ConfigMap/{name}"));
            plan.says(&format!("Secret/{name}")).omits("dHlwZWQtYnktaGFuZA").omits("cmFuZG9t");
            rig.kprov(APPLY).exits(0);

            rig.kprov(PLAN).exits(0);
            assert_eq!(
                get(rig, &format!("configmap/{name}-plain"))["data"],
                json!({"a": "kept", "theirs": "stays"})
            );
            assert_eq!(revisions(rig, name), 1);
        }
    });
}

#[test]
fn helm_takes_over_objects_that_it_does_not_own_only_when_told_to() {
    on_cluster(|rig| {
        rig.kubectl("create configmap net --from-literal text=running");
        rig.kubectl("create secret generic net");
        let before = get(rig, "configmap/net");
        let other = manifest(rig, "beside-net", &[config_map("beside-net", json!({}))]);
        set(rig, "4.2.0", &(other + &chart(rig, "net", "")));

        let ran = rig.kprov(APPLY).exits(1).says("does not own them").says("adopt = true");

        ran.says("ConfigMap/net").says("Secret/net");
        assert_eq!(get(rig, "configmap/net"), before);
        assert!(get(rig, "configmap/beside-net").is_null());

        set(rig, "4.2.0", &chart(rig, "net", "adopt = true"));
        rig.kprov(APPLY).exits(0);

        let after = get(rig, "configmap/net");
        assert_eq!(
            (&after["metadata"]["uid"], &after["data"]["text"]),
            (&before["metadata"]["uid"], &json!("plain"))
        );
    });
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_release_that_a_killed_run_left_pending_is_finished_and_not_uninstalled() {
    on_cluster(|rig| {
        // With no kubelet, Helm waits for this pod until it is killed.
        set(rig, "4.2.0", &chart(rig, "stuck", "values.replicas = 1").replace("wait = false", ""));
        let mut killed = rig.spawn(APPLY);
        crate::support::eventually("Helm waits", || get(rig, "deployment/stuck").is_object());
        killed.kill().unwrap();
        killed.wait().unwrap();
        rig.on("cp1", "pkill -9 -x helm; flock /var/lib/kprov/lock true");
        let uid = get(rig, "deployment/stuck")["metadata"]["uid"].clone();

        set(rig, "4.2.0", &chart(rig, "stuck", ""));
        rig.kprov(APPLY).exits(0).says("left pending-install");

        assert_eq!(get(rig, "deployment/stuck")["metadata"]["uid"], uid);
        rig.kprov(PLAN).exits(0);
    });
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_dropped_add_on_goes_only_when_asked_and_its_data_only_when_named() {
    on_cluster(|rig| {
        set(rig, "4.2.0", &chart(rig, "old", ""));
        rig.kprov(APPLY).exits(0);
        set(rig, "4.2.0", "");

        rig.kprov(PLAN).exits(0).says("the add-on old is in the cluster but not in the inventory");
        rig.kprov(&format!("{APPLY} --remove-addons old --delete-objects PersistentVolumeClaim/typo"))
            .exits(2);
        let named = "--delete-objects CustomResourceDefinition/things.old.test";
        rig.kprov(&format!("{APPLY} --remove-addons old {named}")).exits(0).says("PersistentVolumeClaim/old");

        let is_there = |object| get(rig, object).is_object();
        assert_eq!(["pvc/old", "crd/things.old.test", "deployment/old"].map(is_there), [true, false, false]);
        assert_eq!(revisions(rig, "old"), 0);
        rig.kprov(PLAN).exits(0).omits("the add-on old");
    });
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn an_update_shows_its_objects_brings_new_definitions_and_prunes_what_was_dropped() {
    on_cluster(|rig| {
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "unscoped"}});
        let mut stays = config_map("stays", json!({"a": "old password", "b": "2"}));
        stays["metadata"]["namespace"] = "default".into();
        let maps = [stays.clone(), role.clone(), config_map("goes", json!({}))];
        set(rig, "4.2.0", &(manifest(rig, "maps", &maps) + &chart(rig, "app", "")));
        rig.kprov(APPLY).exits(0);
        stays["data"] = json!({"a": "${WORD}"});
        let maps = manifest(rig, "maps", &[stays, role])
            + "namespace = 'kube-public'\nsecrets.WORD = 'not: for \"eyes\"'\n";
        let app =
            chart(rig, "app", "values = { text = 'newer', more = '${WORD}' }\nsecrets.WORD = 'nor for eyes'");
        set(rig, "4.2.0", &format!("all.ssh.port = 2200\n{maps}{app}"));
        fs::write(rig.path("app/crds/things.yaml"), charts::definition("app", "second").to_string()).unwrap();

        let tracing = Tracing::start(rig, &[]);
        tracing
            .kprov(&format!("{APPLY} inventory.toml"))
            .exits(0)
            .says("-ConfigMap/goes")
            .says("-  text: plain")
            .omits("eyes")
            .omits("old password");

        let started = tracing.finish();
        assert!(started.contains(r#"["helm", "#));
        assert_eq!(started.lines().find(|line| line.contains("eyes")), None);
        assert_eq!(get(rig, "configmap/stays")["data"], json!({"a": "not: for \"eyes\""}));
        assert!(get(rig, "configmap/goes").is_null() && get(rig, "clusterrole/unscoped").is_object());
        assert!(get(rig, "crd/things.app.test").to_string().contains("second"));
        assert_eq!(revisions(rig, "app"), 2);
    });
}

#[test]
fn add_ons_come_from_a_url_a_repository_and_a_registry_with_a_login() {
    on_cluster(|rig| {
        let depot = Depot::up(&rig.path(""), |program| rig.outside(program));
        let [_, packed] =
            ["listed", "pushed"].map(|name| depot.publish(&charts::write(&rig.path(""), name, false)));
        let mut push = rig.outside(part("depot/bin/helm").to_str().unwrap());
        push.arg("push").arg(packed).arg(format!("oci://{}/charts", depot::REGISTRY));
        run(push.args(["--ca-file", "depot/ca.crt", "--username", "ops", "--password", depot::PASSWORD]))
            .exits(0);
        fs::write(depot.folder.join("web/far.yaml"), config_map("far", json!({})).to_string()).unwrap();
        let add_ons = format!(
            "{1}addons.listed = {{ repository = '{0}/charts', chart = 'listed', version = '1.0.0', wait = false }}\n\
             addons.pushed = {{ chart = 'oci://charts.test/charts/pushed', version = '1.0.0', wait = false }}\n\
             addons.far.manifest = '{0}/far.yaml'\n",
            depot::WEB,
            depot.mirroring("all", "charts.test"),
        );

        set(rig, "4.2.0", &format!("{add_ons}addons.far.sha256 = '{}'", "0".repeat(64)));
        rig.kprov(APPLY).exits(2).says("its checksum is");
        set(rig, "4.2.0", &add_ons);
        rig.kprov(APPLY).exits(0).omits(depot::PASSWORD);

        assert_eq!(rig.kubectl("get configmap far listed pushed -o name").lines().count(), 3);
    });
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn the_wait_for_pods_goes_on_while_an_image_is_being_pulled() {
    on_cluster(|rig| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "slow"}, "spec": {"containers": [{"name": "main", "image": "large"}]}});
        let create = |object: Value| {
            rig.kubectl(&format!("create -o jsonpath={{.metadata.uid}} -f - <<'END'\n{object}\nEND"))
        };
        let uid = create(pod.clone());
        let event = |reason: &str| {
            let about = json!({"kind": "Pod", "namespace": "default", "uid": uid, "fieldPath": "spec.containers{main}"});
            create(
                json!({"apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "slow"}, "reason": reason, "involvedObject": about}),
            );
        };
        event("Pulling");
        rig.set(&format!("cluster.rollout.timeout = '2s'\n{}", manifest(rig, "slow", &[pod])));

        let mut apply = rig.spawn(APPLY);
        eventually("it has looked for a pull", || {
            rig.try_on("cp1", "pgrep -f 'get [e]vents -A'").status == 0
        });
        std::thread::sleep(std::time::Duration::from_secs(6));
        assert!(apply.try_wait().unwrap().is_none());
        event("Pulled");

        Ran::from(apply.wait_with_output().unwrap()).exits(1).says("still after 2 seconds");
    });
}
