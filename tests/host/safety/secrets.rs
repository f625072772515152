use std::fs;

use serde_json::json;

use crate::add_ons::{APPLY, PLAN, chart, config_map, manifest, on_cluster, set};
use crate::rig::Rig;

const SECRET: &str = "once-a-secret-7f3a";

#[test]
fn a_value_that_is_dropped_together_with_its_secret_is_never_shown() {
    on_cluster(|rig| {
        let secret = format!("secrets.KEY = '{SECRET}'\n");
        let object = |value: &str| {
            manifest(rig, "dropped-plain", &[config_map("dropped-plain", json!({"key": value}))])
        };
        let with_secrets = chart(rig, "dropped", &format!("values.text = '${{KEY}}'\n{secret}"));
        set(rig, "4.2.0", &(with_secrets + &object("${KEY}") + &secret));
        rig.kprov(APPLY).exits(0);
        set(rig, "4.2.0", &(chart(rig, "dropped", "") + &object("public")));

        rig.kprov(&format!("{PLAN} --out dropped.plan")).exits(3).says("public").omits(SECRET);
        rig.kprov(&format!("{APPLY} --output json")).exits(0).omits(SECRET);

        let logs = fs::read_dir(rig.path(".local/state/kprov/logs")).unwrap().map(|log| log.unwrap().path());
        for file in logs.chain([rig.path("dropped.plan")]) {
            assert!(!fs::read_to_string(file).unwrap().contains(SECRET));
        }
    });
}

#[test]
fn a_file_that_held_a_secret_is_not_shown_once_its_template_has_none() {
    let rig = Rig::up(&["cp1"]);
    let write = |secrets: &str, content: &str| {
        let task =
            format!("{{ kind = 'template', path = '/etc/app.conf', mode = '0644', content = '{content}' }}");
        fs::write(
            rig.path("book.toml"),
            format!("{secrets}\ntasks = [{{ name = 'app', resource = {task} }}]"),
        )
        .unwrap();
    };
    write(&format!("secrets.key = '{SECRET}'"), "use {{ secrets.key }}");
    rig.kprov("run book.toml --yes").exits(0);
    write("", "use nothing");

    rig.kprov("run book.toml --dry-run").exits(0).says("/etc/app.conf").omits(SECRET);
}

#[test]
fn an_add_on_that_cannot_be_looked_at_is_not_forgotten() {
    on_cluster(|rig| {
        rig.set(&manifest(rig, "unseen", &[config_map("unseen", json!({}))]));
        rig.kprov(APPLY).exits(0);
        rig.set("");
        let fail = r#"case "$*" in "get --ignore-not-found"*) echo "Error from server (InternalError): etcdserver: request timed out" >&2; exit 1 ;; esac
            exec /usr/local/bin/kubectl "$@""#;
        rig.wrap("cp1", "kubectl", fail);

        let failed = rig.kprov("apply --yes --tags addons --remove-addons unseen");

        rig.on("cp1", "rm /usr/local/sbin/kubectl");
        failed.exits(1).says("request timed out");
        rig.kubectl("-n kube-system get configmap kprov-addon.unseen");
    });
}
