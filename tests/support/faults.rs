//! Ways in which kubeadm clusters fall sick, each with what `doctor` must name first. Both tiers try them.

use serde::Deserialize;
use serde_json::Value;

use super::{Ran, eventually};

/// Helpers for the scripts of faults.toml. `end` returns once the process is gone.
const PRELUDE: &str = r#"cd /etc/kubernetes
kube() { kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /dev/null "$@"; }
end() { for pid in $(pgrep -x "$(printf %.15s "$1")"); do kill -9 "$pid"; while [ -s "/proc/$pid/exe" ]; do sleep 0.1; done; done; }
gone() { while pgrep -x "$(printf %.15s "$1")" >/dev/null; do sleep 0.1; done; }
etcd_api() {
    printf %s "$2" | kubectl --kubeconfig /dev/null --cache-dir /dev/null --server https://127.0.0.1:2379 \
        --certificate-authority pki/etcd/ca.crt --client-certificate pki/etcd/peer.crt --client-key pki/etcd/peer.key \
        create --raw "/v3/$1" -f - | tr -d ' '
}
member_id() { etcd_api cluster/member/list {} | sed "s/.*\"ID\":\"\([0-9]*\)\",\"name\":\"$1\".*/\1/"; }
unlist() { sed -i -E "/--initial-cluster=/s/,$1=[^,]*|$1=[^,]*,//" manifests/etcd.yaml; }
fill_etcd() {
    value=$(head -c 900000 /dev/zero | base64 -w 0)
    while etcd_api kv/put "{\"key\": \"ZmlsbGVy\", \"value\": \"$value\"}" | grep -q revision; do :; done
}"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub name: String,
    /// The clusters that it is tried on.
    pub on: Vec<String>,
    /// By host, in order.
    breaks: indexmap::IndexMap<String, String>,
    /// Of the first finding: `CHECK HOST`, or `CHECK` alone for one of the whole cluster.
    cause: String,
    /// Its problem or evidence has each of these.
    says: Vec<String>,
    /// A symptom to wait for, which must be folded into the finding.
    leads_to: Option<String>,
    /// How many causes there are, if more than one.
    causes: Option<usize>,
    /// The check of `verify` that fails.
    fails: Option<String>,
    /// What `plan` says meanwhile.
    plan_says: Option<String>,
    /// What the finding's advice asks of the operator, on the host of the cause.
    by_hand: Option<String>,
}

pub trait Patient {
    fn on_host(&self, host: &str, script: &str);

    fn run_kprov(&self, words: &str) -> Ran;

    /// Runs shell code on the operator's side, with the program under test as `$KPROV`.
    fn shell(&self, script: &str) -> Ran;
}

/// Those for this cluster. `$KPROV_FAULTS` narrows them to the names that have its text.
pub fn faults(cluster: &str) -> Vec<Fault> {
    #[derive(Deserialize)]
    struct Table {
        fault: Vec<Fault>,
    }
    let wanted = std::env::var("KPROV_FAULTS").unwrap_or_default();
    let mut all = toml::from_str::<Table>(include_str!("faults.toml")).unwrap().fault;
    all.retain(|fault| fault.on.iter().any(|name| name == cluster));
    assert!(!all.is_empty(), "no fault is for {cluster}");
    all.retain(|fault| wanted.split(',').any(|part| fault.name.contains(part)));
    all
}

/// Adds the helpers. A script that waits for a fault which never comes must fail the test, not hold it.
pub fn with_deadline(script: &str) -> String {
    format!("timeout 240 sh -ec {}", shlex::try_quote(&format!("{PRELUDE}\n{script}")).unwrap())
}

pub fn await_health(patient: &impl Patient) {
    eventually("doctor has no finding", || {
        let ran = patient.run_kprov("doctor");
        println!("{}", ran.all());
        ran.status == 0
    });
}

impl Fault {
    fn findings(&self, patient: &impl Patient) -> Vec<Value> {
        let findings = std::cell::RefCell::new(Vec::new());
        eventually(&format!("doctor sees that {}", self.name), || {
            let ran = patient.run_kprov("doctor --output json");
            let all = ran.json()["findings"].as_array().unwrap().clone();
            println!("{}", Value::from(all.clone()));
            let has_spread = |text: &String| Value::from(all.clone()).to_string().contains(text);
            let is_sick = ran.status == 3 && self.leads_to.iter().all(has_spread);
            findings.replace(all);
            is_sick
        });
        findings.take()
    }

    /// Breaks the cluster, and brings it back with the command of the first finding.
    pub fn try_on(&self, patient: &impl Patient) {
        println!("=== {}", self.name);
        self.breaks.iter().for_each(|(host, script)| patient.on_host(host, &with_deadline(script)));

        let findings = self.findings(patient);
        let (first, text) = (&findings[0], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let host = text(&first["host"]);
        assert_eq!(format!("{} {host}", text(&first["check"])).trim(), self.cause, "{}", self.name);
        assert_eq!(findings.len(), self.causes.unwrap_or(1), "{}", self.name);
        for part in &self.says {
            assert!(
                format!("{} {}", first["problem"], first["evidence"]).contains(part),
                "{}: {part}",
                self.name
            );
        }
        if let Some(name) = &self.fails {
            let verified = patient.run_kprov("verify --output json").exits(1).json();
            let is_meant = |check: &&Value| check["name"] == **name && check["result"] == "failed";
            let check = verified["checks"].as_array().unwrap().iter().find(is_meant).unwrap();
            assert!(text(&check["hint"]).contains(&text(&first["command"])), "{check}");
        }
        if let Some(part) = &self.plan_says {
            let planned = patient.run_kprov("plan --exit-code").says(part).omits("No changes");
            assert_ne!(planned.status, 0);
        }

        self.by_hand.iter().for_each(|script| patient.on_host(&host, &with_deadline(script)));
        assert!(self.by_hand.is_none() || first["advice"].is_string());
        assert!(self.by_hand.is_some() || first["command"].is_string());
        let agree = r#"kprov() { case "$1 $2" in exec* | 'etcd backup') "$KPROV" "$@" ;; *) "$KPROV" "$@" --yes ;; esac; }"#;
        println!("{}", patient.shell(&format!("{agree}\n{}", text(&first["command"]))).exits(0).all());
        await_health(patient);
    }
}
