//! What an add-on may delete and take, and what a saved plan holds it to.

use std::fs;

use serde_json::json;

use crate::add_ons::{APPLY, PLAN, chart, config_map, get, manifest, on_cluster, set};
use crate::rig::Rig;
use crate::support::charts::{claim, definition, namespace};

/// A namespace or a claim that was deleted may linger.
fn is_there(rig: &Rig, object: &str) -> bool {
    let live = get(rig, object);
    live.is_object() && live["metadata"]["deletionTimestamp"].is_null()
}

#[test]
fn a_charts_upgrade_deletes_a_claim_a_namespace_or_a_crd_only_by_name() {
    on_cluster(|rig| {
        for (helm, name) in [("3.15.1", "store3"), ("4.2.0", "store4")] {
            let optional = [
                claim("default", &format!("{name}-data")),
                namespace(name),
                definition(&format!("{name}-extra"), "optional"),
                config_map(&format!("{name}-plain"), json!({})),
            ];
            let settings = |values: &str| {
                let settings = chart(rig, name, values);
                let documents = optional.iter().map(|object| format!("---\n{object}\n")).collect::<String>();
                let template = format!("{{{{ if .Values.storage }}}}\n{documents}{{{{ end }}}}");
                fs::write(rig.path(&format!("{name}/templates/storage.yaml")), template).unwrap();
                set(rig, helm, &settings);
            };
            settings("values.storage = true");
            rig.kprov(APPLY).exits(0);
            let named = format!("{APPLY} --delete-objects PersistentVolumeClaim/{name}-data");
            rig.kprov(&named).exits(2).says("leaves an add-on in this run");
            settings("");

            rig.kprov(if name == "store3" { APPLY } else { &named })
                .exits(0)
                .says(&format!("Namespace/{name}"));

            let objects = [
                format!("pvc/{name}-data"),
                format!("namespace/{name}"),
                format!("crd/things.{name}-extra.test"),
                format!("configmap/{name}-plain"),
            ];
            assert_eq!(objects.map(|object| is_there(rig, &object)), [name == "store3", true, true, false]);
            rig.kprov(PLAN).exits(0);
        }
    });
}

#[test]
fn a_namespace_that_holds_another_add_ons_claim_is_not_deleted_even_by_name() {
    on_cluster(|rig| {
        let tenant = manifest(rig, "tenant", &[claim("mon", "metrics")]) + "depends_on = ['landlord']\n";
        rig.set(&(manifest(rig, "landlord", &[namespace("mon")]) + &tenant));
        rig.kprov(APPLY).exits(0);
        rig.set(&manifest(rig, "tenant", &[claim("mon", "metrics")]));

        let ran =
            rig.kprov("apply --yes --tags addons --remove-addons landlord --delete-objects Namespace/mon");

        ran.exits(1).says("PersistentVolumeClaim/metrics of the add-on tenant");
        assert!(is_there(rig, "namespace/mon") && is_there(rig, "-n mon pvc/metrics"));
    });
}

#[test]
fn an_object_that_was_there_before_the_add_on_outlives_it() {
    on_cluster(|rig| {
        rig.kubectl("create secret generic tls-prod --from-literal key=kept");
        let labelled = |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": {"a": "b"}}});
        let objects =
            [labelled("Secret", "tls-prod"), labelled("Node", "cp1"), labelled("ConfigMap", "labeller")];
        rig.set(&manifest(rig, "labeller", &objects));
        rig.kprov(APPLY).exits(0).says("these exist already");
        rig.set("");

        rig.kprov("apply --yes --tags addons --remove-addons labeller").exits(0).omits("-Node/cp1");

        let objects = ["secret/tls-prod", "node/cp1", "configmap/labeller"];
        assert_eq!(objects.map(|object| is_there(rig, object)), [true, true, false]);
    });
}

#[test]
fn a_chart_leaves_another_add_ons_crd_as_it_is_and_a_manifest_may_not_overwrite_it() {
    on_cluster(|rig| {
        let owner = manifest(rig, "routes-api", &[definition("router", "the owner's")]);
        let router = chart(rig, "router", "depends_on = ['routes-api']");
        set(rig, "4.2.0", &format!("{owner}{router}"));
        rig.kprov(APPLY).exits(0);
        set(rig, "4.2.0", &format!("{owner}{router}values.text = 'newer'"));
        rig.kprov(APPLY).exits(0);
        rig.kprov(PLAN).exits(0);

        set(rig, "4.2.0", &(owner + &manifest(rig, "rival", &[definition("router", "the rival's")])));
        rig.kprov(APPLY).exits(1).says("belongs to the add-on routes-api");

        assert!(get(rig, "crd/things.router.test").to_string().contains("the owner's"));
    });
}

#[test]
fn a_chart_that_helm_cannot_render_stops_the_plan_before_any_change() {
    on_cluster(|rig| {
        set(rig, "4.2.0", &chart(rig, "refusing", ""));
        rig.kprov("apply --yes --tags install-helm").exits(0);
        let beside = manifest(rig, "beside-refusing", &[config_map("beside-refusing", json!({}))]);
        set(rig, "4.2.0", &(beside + &chart(rig, "refusing", "")));
        fs::write(rig.path("refusing/templates/check.yaml"), r#"{{ fail "no licence key" }}"#).unwrap();

        rig.kprov(PLAN).exits(1).says("no licence key");
        rig.kprov(APPLY).exits(1);

        assert!(!is_there(rig, "configmap/beside-refusing"));
    });
}

#[test]
fn a_saved_plan_shows_a_new_object_and_is_refused_once_that_or_a_secret_differs() {
    on_cluster(|rig| {
        let write = |role: &str, word: &str| {
            let binding = json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "devs"},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            });
            let access =
                manifest(rig, "access", &[binding, config_map("access", json!({"word": "${WORD}"}))]);
            // Its Secret has a random password, which must not void the plan.
            set(rig, "4.2.0", &format!("{access}secrets.WORD = '{word}'\n{}", chart(rig, "random", "")));
        };
        write("view", "first-word-7f3a");
        rig.kprov("apply --yes --tags install-helm").exits(0);
        rig.kprov("plan --tags addons --out access.plan").exits(0).says("name: view").omits("first-word");
        assert!(!fs::read_to_string(rig.path("access.plan")).unwrap().contains("first-word"));
        let apply = || rig.kprov("apply --tags addons --plan access.plan");

        for (role, word) in [("cluster-admin", "first-word-7f3a"), ("view", "second-word-7f3a")] {
            write(role, word);
            apply().exits(2).says("other content or another secret").says("the add-on access");
        }
        write("view", "first-word-7f3a");
        apply().exits(0);

        assert_eq!(get(rig, "clusterrolebinding/devs")["roleRef"]["name"], "view");
    });
}
