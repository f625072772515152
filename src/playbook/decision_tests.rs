//! Facts in, changes out: what the resources that restart or delete something decide, with no host.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Declared, boxed};
use crate::diagnostic::Result;
use crate::facts::fixture::Fixture;
use crate::facts::{Installed, Observation, paths};
use crate::inventory::Version;
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::manifests::GENERATED;
use crate::kubeadm::tasks::maintenance::Reboot;
use crate::resource::{Cause, Disruption, Need, eviction};
use crate::shell::Output;
use crate::text::joined;

const HOSTS: [&str; 2] = ["cp1", "w1"];

/// One resource on cp1, whose units are enabled and active.
struct Case {
    declared: Declared,
    cluster: Fixture,
    seen: Observation,
}

/// What matters of a need, such as `restarts etcd; routine`. A change that only writes files reads `writes`.
fn verdict(need: Result<Need>) -> String {
    let change = match need {
        Err(error) => return format!("refused: {}", error.message),
        Ok(Need::Change(change)) if !change.blockers.is_empty() => {
            return verdict(Err(change.blockers[0].clone()));
        }
        Ok(Need::Change(change)) => change,
        Ok(Need::Later { .. }) => return "later".into(),
        Ok(_) => return "nothing".into(),
    };
    let removed = change.lasting_edits().filter(|edit| edit.after.is_none());
    let removed = removed.filter_map(|edit| edit.path.rsplit('/').next()).map(String::from);
    let lists = [
        ("restarts", joined(&change.restarts, ", ")),
        ("deletes", joined(change.deletions.iter().cloned().chain(removed), ", ")),
    ];
    let mut parts = Vec::from_iter(
        lists.iter().filter(|(_, list)| !list.is_empty()).map(|(verb, list)| format!("{verb} {list}")),
    );
    parts.extend((change.disruption == Disruption::Drains).then(|| "drains".into()));
    parts.extend(parts.is_empty().then(|| "writes".into()));
    parts.extend((change.cause != Cause::Edit).then(|| format!("{:?}", change.cause).to_lowercase()));
    parts.join("; ")
}

impl Case {
    /// `kind` is as a playbook has it, and may go on with its settings.
    fn new(kind: &str, settings: &str) -> Self {
        let seen = Observation::default().with_output("enabled", "").with_output("active", "");
        let declared = toml::from_str(&format!("kind = {kind}")).unwrap();
        Self { declared, cluster: Fixture::with(&HOSTS, settings), seen }
    }

    fn need(&self) -> Result<Need> {
        let survey = self.cluster.survey(&HOSTS);
        let machine = survey.machines().next().unwrap();
        let files = machine.facts.seen.files.clone();
        let seen = Observation { files, cluster: survey.view.clone(), ..self.seen.clone() };
        let resource = self.declared.on(machine, &|| Encryption::new(&survey).map(Rc::new))?;
        resource.map_or(Ok(Need::Nothing), |resource| resource.need(&seen))
    }

    /// With the files that its change writes.
    fn applied(mut self) -> Self {
        let need = self.need().unwrap();
        let edits = need.change().into_iter().flat_map(|change| change.edits());
        let written = edits.filter(|edit| !edit.path.starts_with(paths::PENDING));
        let files = &mut self.cluster.facts.get_mut("cp1").unwrap().seen.files;
        files.extend(written.map(|edit| (edit.path.clone(), edit.after.clone().unwrap())));
        self
    }

    fn edited(mut self, settings: &str) -> Self {
        self.cluster.inventory = Fixture::with(&HOSTS, settings).inventory;
        self
    }

    fn with_file(mut self, path: &str, text: &str) -> Self {
        self.cluster.put("cp1", path, text);
        self
    }

    fn pending(self, name: &str) -> Self {
        self.with_file(&paths::pending(name), "")
    }

    fn printing(self, command: &'static str, text: &str) -> Self {
        Self { seen: self.seen.with_output(command, text), ..self }
    }

    fn failing(mut self, command: &'static str, status: i32) -> Self {
        self.seen.outputs.insert(command, Output { status, ..Output::default() });
        self
    }

    fn with_object(mut self, kind: &str, name: &str, mut object: Value) -> Self {
        json_patch::merge(&mut object, &json!({"kind": kind, "metadata": {"name": name}}));
        self.cluster.objects.push(object);
        self
    }

    fn with_map(self, name: &str, data: Value) -> Self {
        self.with_object("ConfigMap", name, json!({"data": data}))
    }

    fn having(mut self, program: &str, version: &str) -> Self {
        let installed = Installed { version: Version::parse(version).unwrap(), foreign_path: None };
        self.cluster.facts.get_mut("cp1").unwrap().installed.insert(program.into(), installed);
        self
    }
}

/// A refusal is matched by the start of its message.
#[track_caller]
fn decides<const N: usize>(rows: [(Case, &str); N]) {
    let wanted = Vec::from_iter(rows.iter().map(|(_, wanted)| *wanted));
    let decided = rows.iter().map(|(case, wanted)| match verdict(case.need()) {
        said if wanted.starts_with("refused: ") && said.starts_with(wanted) => (*wanted).into(),
        said => said,
    });
    assert_eq!(Vec::from_iter(decided), wanted);
}

#[test]
fn containerd_restarts_for_its_own_settings_and_a_restart_that_is_owed_but_not_for_a_mirror() {
    let running = || Case::new("'containerd'", "").applied();
    decides([
        (running(), "nothing"),
        (running().edited("all.containerd.sandbox_image = 'example.com/pause:4'"), "restarts containerd"),
        (running().edited("all.proxy.https = 'http://proxy.example'"), "restarts containerd"),
        (running().edited("all.registries.'docker.io'.mirrors = ['https://mirror.example']"), "writes"),
        (running().pending("containerd"), "restarts containerd"),
        (running().failing("enabled", 1), "writes"),
        (running().edited("all.containerd.data_dir = '/data'"), "refused: containerd"),
    ]);
}

#[test]
fn cri_o_restarts_for_its_own_settings() {
    let crio = |more: &str| format!("all.runtime = 'cri-o'\n{more}");
    let running = || Case::new("'crio'", &crio("")).applied();
    decides([
        (running(), "nothing"),
        (running().edited(&crio("all.proxy.https = 'http://proxy.example'")), "restarts crio"),
        (running().pending("crio"), "restarts crio"),
    ]);
}

#[test]
fn the_kubelet_restarts_for_its_settings_and_when_it_is_down_or_owed_a_restart() {
    let running = || Case::new("'kubelet'", "").applied();
    let provider = |image: &str| format!("all.kubelet.credential_providers.helper.images = ['{image}']");
    let with_provider = || Case::new("'kubelet'", &provider("a.example")).applied();
    decides([
        (with_provider(), "nothing"),
        (with_provider().edited(&provider("b.example")), "restarts kubelet"),
        (with_provider().edited(""), "restarts kubelet; deletes credential-providers.yaml"),
        (running(), "nothing"),
        (running().edited("all.kubelet.max_pods = 60"), "restarts kubelet"),
        (running().edited("cluster.scheduler.args.v = 2"), "nothing"),
        (running().failing("active", 3), "restarts kubelet"),
        (running().pending("kubelet"), "restarts kubelet"),
        (Case::new("'stale-kubelet'", ""), "nothing"),
        (Case::new("'stale-kubelet'", "").pending("kubelet-after-restore"), "restarts kubelet; membership"),
    ]);
}

/// The four static pods, where `pod` has `flags` and `tag` in place of the usual.
fn manifests(pod: &str, flags: &str, tag: &str) -> Vec<(String, String)> {
    let manifest = |name: &str| {
        let (flags, tag) = if name == pod { (flags, tag) } else { ("", "3.5.24") };
        let command = [name, "--data-dir=/data"].into_iter().chain(flags.split_whitespace());
        let container = json!({"image": format!("{name}:{tag}"), "command": Vec::from_iter(command)});
        (format!("{}{name}.yaml", paths::MANIFESTS), json!({"spec": {"containers": [container]}}).to_string())
    };
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(manifest).into()
}

#[test]
fn only_the_pod_whose_manifest_differs_restarts_and_etcd_keeps_its_data_and_version() {
    let generating = |case: Case, pod, flags, tag| {
        let files = manifests(pod, flags, tag);
        let headers = joined(files.iter().map(|(path, text)| format!("600 {} {path}\0", text.len())), "");
        case.printing(GENERATED, &format!("{headers}\0{}", joined(files.iter().map(|(_, text)| text), "")))
    };
    let running = || {
        let case = Case::new("'control-plane'\nround = 'settings'", "");
        let case = manifests("", "", "").iter().fold(case, |case, (path, text)| case.with_file(path, text));
        generating(case, "", "", "").applied()
    };
    decides([
        (running(), "nothing"),
        (generating(running(), "kube-scheduler", "--v=2", "3.5.24"), "restarts kube-scheduler"),
        (
            generating(running(), "kube-apiserver", "--storage-backend=etcd2", "3.5.24"),
            "restarts kube-apiserver",
        ),
        (generating(running(), "etcd", "--initial-cluster=cp1=https://192.0.2.1:2380", "3.5.24"), "nothing"),
        (generating(running(), "etcd", "", "3.5.25"), "restarts etcd"),
        (generating(running(), "etcd", "", "3.4.30"), "refused: etcd"),
        (generating(running(), "etcd", "--data-dir=/other", "3.5.24"), "refused: etcd's data cannot move"),
        (running().pending("kube-controller-manager"), "restarts kube-controller-manager"),
        (running().with_file(paths::API_SERVER_MANIFEST, "{"), "restarts kube-apiserver"),
        (running().failing(GENERATED, 1), "refused: kubeadm refuses"),
        (running().failing(GENERATED, 127), "later"),
    ]);
}

#[test]
fn etcds_service_restarts_for_an_argument_and_never_with_another_folder() {
    let service = |more: &str| format!("cluster.etcd.deployment = 'host'\n{more}");
    let running = || {
        let settings = "ETCD_NAME=cp1\nETCD_DATA_DIR=/var/lib/etcd\n";
        Case::new("'etcd-service'", &service(""))
            .with_file(paths::ETCD_SETTINGS, settings)
            .having("etcd", "3.5.24")
            .applied()
    };
    decides([
        (running(), "nothing"),
        (running().edited(&service("cluster.etcd.args.snapshot-count = 5000")), "restarts etcd"),
        (running().failing("active", 3), "restarts etcd"),
        (
            running().edited(&service("cluster.etcd.args.data-dir = '/other'")),
            "refused: etcd's data cannot move",
        ),
    ]);
}

#[test]
fn new_credentials_restart_the_pods_that_read_them_and_a_reboot_counts_as_etcds_restart() {
    let owed = |pod| Case::new("'reload'", "").pending(&format!("credentials.{pod}"));
    let reboot = Declared::OfCommand(Box::new(|machine| Ok(Some(boxed(Reboot(machine, Duration::ZERO))))));
    decides([
        (owed("etcd"), "restarts etcd"),
        (owed("kube-scheduler"), "restarts kube-scheduler, kubelet"),
        (Case { declared: reboot, ..Case::new("'reload'", "") }, "restarts the host, etcd"),
    ]);
}

#[test]
fn a_drain_is_refused_for_pods_that_it_would_lose_and_is_left_out_only_where_the_policy_or_a_lone_node_says_so()
 {
    let with_pod = |policy: &str, kubelet: &str, more: Value| {
        let mut case = Case::new("'drain'", &format!("all.drain = {{ {policy} }}"));
        case.cluster.running(kubelet, &[kubelet]);
        let pods = [eviction::tests::pod("web-0", "cp1", more)];
        let nodes = HOSTS.map(|name| eviction::tests::node(name, json!({})));
        case.seen.placement = Some(Rc::new(eviction::tests::placement(&nodes, &pods, &[], &[])));
        case
    };
    let (plain, scratch) = (|| json!({}), || json!({"spec": {"volumes": [{"emptyDir": {}}]}}));
    let mut alone = with_pod("", "1.33.4", scratch());
    alone.cluster.nodes.pop();
    decides([
        (with_pod("", "1.34.0", plain()), "drains"),
        (with_pod("", "1.33.4", scratch()), "refused: draining the node would lose"),
        (
            with_pod("", "1.33.4", json!({"metadata": {"ownerReferences": null}})),
            "refused: draining the node would lose",
        ),
        (with_pod("patch_upgrades = false", "1.33.4", plain()), "drains"),
        (with_pod("patch_upgrades = false", "1.34.0", scratch()), "writes"),
        (with_pod("enabled = false", "1.33.4", scratch()), "writes"),
        (Case::new("'drain'", ""), "later"),
        (alone, "writes"),
    ]);
}

#[test]
fn kubeadms_upgrade_restarts_the_control_plane_only_of_a_node_that_is_behind() {
    let at = |version| Case::new("'kubeadm-upgrade'", "").having("kubelet", version);
    decides([
        (at("1.34.3"), "nothing"),
        (at("1.33.4"), "restarts etcd, kube-apiserver, kube-controller-manager, kube-scheduler"),
    ]);
}

#[test]
fn kube_proxy_is_deleted_only_if_kprov_installed_it_and_restarts_when_the_control_planes_change() {
    let skipped = "cluster.skip_phases = ['addon/kube-proxy']";
    let running = |settings, records| {
        let case = Case::new("'add-on'\nname = 'kube-proxy'", settings);
        case.with_object("DaemonSet", "kube-proxy", json!({})).with_map("kprov", records)
    };
    let recorded = |repository, plane| json!({"kube-proxy-image": json!({"repository": repository}).to_string(), "kube-proxy-endpoints": json!([plane]).to_string()});
    decides([
        (running(skipped, json!({})), "nothing"),
        (
            running(skipped, recorded("registry.k8s.io", "192.0.2.1")),
            "deletes DaemonSet/kube-proxy, ConfigMap/kube-proxy",
        ),
        (running("", recorded("registry.k8s.io", "192.0.2.1")), "writes; routine"),
        (running("", recorded("registry.k8s.io", "192.0.2.9")), "restarts DaemonSet/kube-proxy; routine"),
        (running("", recorded("example.com", "192.0.2.1")), "restarts DaemonSet/kube-proxy"),
    ]);
}

#[test]
fn coredns_restarts_for_its_corefile_and_not_for_its_replicas() {
    let with = |settings| {
        let corefile = json!({"Corefile": ".:53 {\n    forward . /etc/resolv.conf\n}\n"});
        Case::new("'cluster-dns'", settings).with_map("coredns", corefile)
    };
    decides([
        (with(""), "nothing"),
        (with("cluster.coredns.upstreams = ['192.0.2.53']"), "restarts Deployment/coredns"),
        (with("cluster.coredns.replicas = 3"), "writes"),
    ]);
}

#[test]
fn only_a_runtime_class_that_kprov_made_is_deleted() {
    let labelled = |manager| {
        let class =
            json!({"handler": "kata", "metadata": {"labels": {"app.kubernetes.io/managed-by": manager}}});
        Case::new("'runtime-classes'", "").with_object("RuntimeClass", "kata", class)
    };
    decides([(labelled("kprov"), "deletes RuntimeClass/kata"), (labelled("Helm"), "nothing")]);
}

#[test]
fn kube_vip_restarts_for_a_new_manifest_and_somebody_elses_is_not_removed() {
    let vip = |more: &str| {
        format!("cluster.virtual_ip = {{ address = '192.0.2.100', provider = 'kube-vip'{more} }}")
    };
    let running = || Case::new("'kube-vip'", &vip("")).applied();
    decides([
        (Case::new("'kube-vip'", &vip("")), "writes"),
        (running(), "nothing"),
        (running().edited(&vip(", services = true")), "restarts kube-vip"),
        (running().edited(""), "restarts kube-vip; deletes kube-vip.yaml"),
        (
            Case::new("'kube-vip'", "").with_file("/etc/kubernetes/manifests/kube-vip.yaml", "kind: Pod"),
            "nothing",
        ),
    ]);
}

#[test]
fn a_timer_goes_with_its_setting() {
    let timer = || {
        Case::new("'optional'\nname = 'renewal-timer'", "cluster.certificates.renew = 'monthly'").applied()
    };
    decides([
        (timer(), "nothing"),
        (timer().edited(""), "deletes kprov-renew.sh, kprov-renew.service, kprov-renew.timer"),
    ]);
}

#[test]
fn a_probe_that_failed_is_not_taken_for_a_host_with_nothing_to_do() {
    decides([
        (Case::new("'swap'", "").failing("swaps", 124), "refused: cannot ask the host"),
        (
            Case::new("'modules'\nnames = ['overlay']", "").failing("missing", 124),
            "refused: cannot ask the host",
        ),
        (Case::new("'packages'\nprograms = []", "").failing("missing", 124), "refused: cannot ask the host"),
    ]);
}
