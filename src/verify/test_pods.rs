//! Two short-lived pods: a web server behind a Service, and a client on another node.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Verifier, settings};
use crate::crypto;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::{Machine, Probe, Survey};
use crate::health::expectations::Expectations;
use crate::health::{Check, Verdict};
use crate::inventory::network::{Plugin, Tunnel};
use crate::inventory::values::Endpoint;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::resource::change::repeating;
use crate::resource::containerd::DUMP;
use crate::resource::images::{REFUSALS, full_name};
use crate::shell::Script;
use crate::transport::SHORT;

pub const NAME: &str = "pod-to-pod";
const LABEL: &str = "kprov/verify";
const PORT: u16 = 8080;

/// The large file takes packets of the full size, which a wrong MTU loses while small ones pass.
const SERVER: &str =
    r#"echo >/dev/shm/small; printf %0100000d 0 >/dev/shm/large; exec httpd -f -p "$0" -h /dev/shm"#;
/// Reports through its termination message, which needs no path from the API server to the kubelet.
const CLIENT: &str = include_str!("sh/client.sh");

pub struct Test<'a> {
    verifier: &'a Verifier<'a>,
    name: String,
    client: Machine<'a>,
    server: Machine<'a>,
}

/// By label, which also takes what an interrupted run left. The pods have no grace period, so they go at once.
pub async fn remove(verifier: &Verifier<'_>) -> Option<Check> {
    let remove = Script::new("kube delete pods,services --timeout 60s -l").arg(LABEL);
    let removed = async { verifier.kubectl(remove, SHORT).await?.or_fail("cannot remove the test pods") };
    removed.await.err().map(|error| Check::from_error(NAME, &error))
}

fn advice(survey: &Survey, small_packets_pass: bool) -> &'static str {
    match (survey.inventory.network.plugin, survey.tunnel()) {
        _ if small_packets_pass => {
            "the way between the hosts has a smaller MTU than their interfaces; lower theirs, and apply"
        }
        (Plugin::Bridge, Tunnel::Vxlan) => {
            "let UDP port 4789 (VXLAN) pass between the hosts, also in a cloud's security group"
        }
        (Plugin::Bridge, Tunnel::Wireguard) => {
            "let UDP port 51830 (WireGuard) pass between the hosts, also in a cloud's security group"
        }
        (Plugin::Bridge, Tunnel::None) => {
            "if a cloud or switch drops pods' source addresses, set network.tunnel = \"vxlan\""
        }
        _ => "let the pod network's tunnel pass between the hosts, also in a cloud's security group",
    }
}

impl<'a> Test<'a> {
    /// Creates the server and its Service. `None` if there is no node to test.
    pub async fn start(verifier: &'a Verifier<'a>) -> Result<Option<Self>> {
        let machines = || verifier.machines.iter().copied();
        // New nodes first, as they have the most to prove.
        let Some(client) = machines().rev().min_by_key(|machine| machine.is_provisioned()) else {
            return Ok(None);
        };
        let server = machines().find(|machine| machine.name() != client.name()).unwrap_or(client);
        let test =
            Self { verifier, name: format!("kprov-verify-{}", crypto::random_hex::<3>()?), client, server };
        let pod = test.pod("server", server, json!(["sh", "-c", SERVER, PORT.to_string()]), json!([]));
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": test.name, "labels": {LABEL: "service"}},
            "spec": {"selector": pod["metadata"]["labels"], "ports": [{"port": PORT}]},
        });
        test.create(&[pod, service]).await?;
        Ok(Some(test))
    }

    fn pod(&self, role: &str, machine: Machine, command: Value, environment: Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": format!("{}-{role}", self.name), "labels": {LABEL: format!("{}-{role}", self.name)}},
            "spec": {
                "nodeName": machine.name(),
                "tolerations": [{"operator": "Exists"}],
                "restartPolicy": "Never",
                "activeDeadlineSeconds": 900,
                "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": false,
                "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [{
                    "name": role,
                    "image": machine.inventory.cluster.verify_image(),
                    "command": command,
                    "env": environment,
                    "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                }],
            },
        })
    }

    async fn create(&self, objects: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let timeout = self.verifier.survey.inventory.cluster.rollout.timeout();
        let (create, deadline) = repeating(timeout, sh!("create").with("list", list));
        self.verifier.kubectl(create, deadline).await?.or_fail("cannot create a test pod").map(drop)
    }

    /// Returns the pod's status once its container is in `state`.
    async fn await_container(&self, role: &str, state: &str) -> Result<Value> {
        let (began, timeout) = (Instant::now(), self.verifier.survey.inventory.cluster.rollout.timeout());
        let get = Script::new("kube get --raw")
            .arg(format!("/api/v1/namespaces/kube-system/pods/{}-{role}", self.name));
        loop {
            let looked = Instant::now();
            let output =
                self.verifier.kubectl(get.clone(), SHORT).await?.or_fail("cannot read the test pod")?;
            let status = serde_json::from_slice::<Value>(&output.stdout)
                .context("cannot read the test pod")?["status"]
                .clone();
            let now = &status["containerStatuses"][0]["state"];
            if now[state].is_object() {
                return Ok(status);
            }
            // The kubelet tries a pull again by itself.
            let said = now["waiting"]["message"].as_str().unwrap_or_default().to_lowercase();
            let is_refused = said.contains("pull") && REFUSALS.iter().any(|refusal| said.contains(refusal));
            let cannot_pull = is_refused || now["waiting"]["reason"] == "InvalidImageName";
            if cannot_pull || status["phase"] == "Failed" || began.elapsed() > timeout {
                let why = if now.is_null() { &status["message"] } else { now };
                return Err(Diagnostic::new(format!(
                    "the test {role} does not run (its image is cluster.verify.image)"
                ))
                .caused_by(why));
            }
            // A slow look means a busy host, and a long wait a pull.
            let pause = (2 * looked.elapsed()).max(began.elapsed() / 10);
            tokio::time::sleep(pause.clamp(Duration::from_millis(200), Duration::from_secs(2))).await;
        }
    }

    pub async fn finish(&self, expected: &Expectations<'_>) -> Result<Vec<Check>> {
        let (client_machine, server_machine) = (self.client, self.server);
        let address =
            self.await_container("server", "running").await?["podIP"].as_str().unwrap_or_default().to_owned();

        let view = self.verifier.fleet.latest_view().await;
        let has_other_dns = view.is_some_and(|view| {
            crate::health::workloads::other_dns(client_machine.inventory, &view).is_some()
        });
        let no_coredns = expected.why_not_running(KubeadmAddOn::Coredns).filter(|_| !has_other_dns);
        let no_dns = expected.why_no_services().or(no_coredns);
        let domain = client_machine.inventory.cluster.domain();
        let service_name = format!("{}.kube-system.svc.{domain}", self.name);
        let environment = json!([
            {"name": "POD", "value": Endpoint { host: address, port: Some(PORT) }},
            {"name": "SERVICE", "value": if no_dns.is_some() { String::new() } else { format!("{service_name}:{PORT}") }},
        ]);
        // The kubelet would take `$(` for one of its own variables.
        self.create(&[self.pod(
            "client",
            client_machine,
            json!(["sh", "-c", CLIENT.replace("$(", "$$(")]),
            environment,
        )])
        .await?;
        let sandbox = self.check_sandbox(server_machine).await?;
        let status = self.await_container("client", "terminated").await?;
        let report =
            status["containerStatuses"][0]["state"]["terminated"]["message"].as_str().unwrap_or_default();
        let line = |name: &str| {
            report.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap_or(report)
        };
        let reached = |name, what: &str, detail: String| {
            Check::of(
                name,
                Vec::from_iter((line(what) != "ok").then(|| format!("{detail}: {}", line(what)))),
                detail,
            )
        };

        let domains: Vec<&str> = line("search").split_whitespace().collect();
        let lacks = |wanted: &&_| {
            domains.iter().all(|found| {
                !found.trim_end_matches('.').eq_ignore_ascii_case(str::trim_end_matches(wanted, '.'))
            })
        };
        let asked = client_machine.host.dns.search.iter().map(|domain| &**domain);
        let lost = asked.filter(lacks).map(|domain| format!("a pod does not search {domain}")).collect();
        let way = format!("from {} to {}", client_machine.name(), server_machine.name());
        let mut between_pods = match line("pod") {
            "ok" if line("large") != "ok" => {
                reached(NAME, "large", format!("{way}, only small packets pass"))
            }
            _ => reached(NAME, "pod", way),
        };
        between_pods.hint =
            between_pods.has_failed().then(|| advice(self.verifier.survey, line("pod") == "ok").into());
        Ok(vec![
            between_pods,
            match no_dns {
                Some(reason) => Check::new("service", Verdict::Skipped, reason),
                None => reached("service", "service", "resolved and reached by name".into()),
            },
            Check::of("pod-search-domains", lost, domains.join(" ")).of_settings().on(client_machine),
            sandbox.on(server_machine),
        ])
    }

    /// The running daemon's choice, as opposed to what its file says.
    async fn check_sandbox(&self, machine: Machine<'_>) -> Result<Check> {
        if machine.running_runtime() == crate::inventory::host::ContainerRuntime::CriO {
            return Ok(Check::new("pod-sandbox", Verdict::Skipped, "CRI-O runs most pods without one"));
        }
        let filter =
            format!(r#"labels."io.cri-containerd.kind"==sandbox,labels."{LABEL}"=={}-server"#, self.name);
        let probe =
            Probe::default().command("sandboxes", Script::new("ctr -n k8s.io containers ls").arg(filter));
        let seen = self
            .verifier
            .fleet
            .observe(
                machine.name(),
                probe
                    .command(DUMP, Script::new(DUMP))
                    .command("images", Script::new("ctr -n k8s.io images ls")),
            )
            .await?;
        let (listed, wanted) = (seen.printed("sandboxes")?, full_name(&settings::loaded_sandbox(&seen)?));
        let used = listed.lines().nth(1).and_then(|row| row.split_whitespace().nth(1)).unwrap_or("no image");
        // Of several names for one image, containerd records any.
        let images = seen.printed("images")?;
        let digest = |name: &str| {
            images
                .lines()
                .find_map(|row| row.strip_prefix(name)?.strip_prefix(' ')?.split_whitespace().nth(1))
        };
        let is_same = full_name(used) == wanted || digest(used).is_some() && digest(used) == digest(&wanted);
        let fault = (!is_same).then(|| format!("a new pod's sandbox runs {used}, not {wanted}"));
        Ok(Check::of("pod-sandbox", Vec::from_iter(fault), wanted))
    }
}
