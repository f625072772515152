//! The arguments that the API server, the controller manager and the scheduler refuse, alone or together.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::Review;
use super::types::{self, Types};
use crate::diagnostic::{Diagnostic, Location};
use crate::document::items;
use crate::inventory::Target;
use crate::inventory::versions::MINORS;
use crate::kubeadm::config::{self, arguments};

static FLAGS: LazyLock<Types> = LazyLock::new(|| types::read(include_str!("flags.toml")));

/// The admission plugins, with the first and the last minor that has them.
const PLUGINS: [(&str, u32, u32); 8] = [
    (
        "AlwaysAdmit AlwaysDeny AlwaysPullImages CertificateApproval CertificateSigning CertificateSubjectRestriction \
         DefaultIngressClass DefaultStorageClass DefaultTolerationSeconds DenyServiceExternalIPs EventRateLimit \
         ExtendedResourceToleration ImagePolicyWebhook LimitPodHardAntiAffinityTopology LimitRanger \
         MutatingAdmissionWebhook NamespaceAutoProvision NamespaceExists NamespaceLifecycle NodeRestriction \
         OwnerReferencesPermissionEnforcement PersistentVolumeClaimResize PodNodeSelector PodSecurity \
         PodTolerationRestriction Priority ResourceQuota RuntimeClass ServiceAccount StorageObjectInUseProtection \
         TaintNodesByCondition ValidatingAdmissionWebhook",
        24,
        u32::MAX,
    ),
    ("PodSecurityPolicy", 24, 24),
    ("SecurityContextDeny", 24, 29),
    ("PersistentVolumeLabel", 24, 30),
    ("ValidatingAdmissionPolicy", 26, u32::MAX),
    ("ClusterTrustBundleAttest", 27, u32::MAX),
    ("MutatingAdmissionPolicy", 32, u32::MAX),
    ("PodTopologyLabels", 33, u32::MAX),
];
/// A newer API server may have plugins that the list lacks.
const NEWEST_LISTED: u32 = 34;
const MODES: [&str; 6] = ["Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny"];

/// One component's arguments on this host.
struct Arguments {
    /// Its table in `[cluster]`.
    key: &'static str,
    values: BTreeMap<String, String>,
    /// Of the patch that last changed them.
    patch: Option<Location>,
    has_patched_probe: bool,
}

impl Arguments {
    fn of(review: &Review, key: &'static str, field: &str, pod: Target) -> Self {
        let listed = &review.patched.document[field]["extraArgs"];
        let text = |value: &Value| value.as_str().map(String::from);
        let of_list = items(listed).filter_map(|item| Some((text(&item["name"])?, text(&item["value"])?)));
        let of_table = listed
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some((name.clone(), text(value)?)));
        let (mut values, mut patch) =
            (of_list.chain(of_table).collect::<BTreeMap<_, _>>(), review.patch_of(&[field]));
        let mut has_patched_probe = false;
        if let Ok(own) = config::patched(review.machine, pod) {
            let appended = arguments::running(&own.document);
            patch =
                own.trace.last().filter(|_| !appended.is_empty()).map(|last| last.patch.clone()).or(patch);
            values.extend(appended);
            has_patched_probe = own.edits.iter().any(|(_, edit)| edit.to_string().contains("livenessProbe"));
        }
        Self { key, values, patch: patch.map(|patch| patch.location.clone()), has_patched_probe }
    }

    fn place(&self, review: &Review, name: &str) -> Location {
        let (inventory, written) = (review.machine.inventory, ["cluster", self.key, "args", name]);
        let of_key = match name {
            "enable-admission-plugins" => vec!["cluster", self.key, "admission", "enable"],
            "disable-admission-plugins" => vec!["cluster", self.key, "admission", "disable"],
            "authorization-config" => vec!["cluster", self.key, "authorization_config"],
            _ => vec!["cluster", self.key, "authentication_config"],
        };
        match (inventory.is_written(&written), inventory.is_written(&of_key)) {
            (true, _) => inventory.locate(&written),
            (_, true) if name.ends_with("-plugins") || name.ends_with("-config") => inventory.locate(&of_key),
            _ => self.patch.clone().unwrap_or_else(|| inventory.locate(&["cluster", self.key])),
        }
    }

    fn list(&self, name: &str) -> Vec<&str> {
        self.values
            .get(name)
            .into_iter()
            .flat_map(|list| list.split(','))
            .filter(|one| !one.is_empty())
            .collect()
    }

    fn first_with(&self, prefix: &str) -> Option<&str> {
        self.values.keys().map(String::as_str).find(|name| name.starts_with(prefix))
    }
}

pub(super) fn check(review: &mut Review) {
    if !review.machine.host.is_control_plane() {
        return;
    }
    for (key, field, pod) in [
        ("api_server", "apiServer", Target::KubeApiserver),
        ("controller_manager", "controllerManager", Target::KubeControllerManager),
        ("scheduler", "scheduler", Target::KubeScheduler),
    ] {
        let arguments = Arguments::of(review, key, field, pod);
        for (name, value) in &arguments.values {
            if let Some(kind) = FLAGS.get(name).filter(|kind| !kind.parses(value)) {
                let message = format!(
                    "{} would not start: --{name} must be {}, not `{value}`",
                    pod.name(),
                    kind.in_words()
                );
                review.refuse(arguments.place(review, name), message, "correct the value");
            }
        }
        if pod == Target::KubeApiserver {
            check_access(review, &arguments);
            check_admission(review, &arguments);
        } else if pod == Target::KubeControllerManager {
            super::networking::check(review, &arguments.values, |review, name| arguments.place(review, name));
        }
    }
}

fn check_access(review: &mut Review, api: &Arguments) {
    let has = |name: &str| api.values.contains_key(name);
    let modes = api.list("authorization-mode");
    let rules = [
        (
            "authentication-config",
            has("authentication-config") && api.first_with("oidc-").is_some(),
            "--authentication-config excludes the OIDC settings",
            "move the provider into the file's `jwt` list",
        ),
        (
            "authentication-config",
            has("authentication-config")
                && review.machine.inventory.cluster.minor() < 30
                && !api
                    .values
                    .get("feature-gates")
                    .is_some_and(|gates| gates.contains("StructuredAuthenticationConfiguration=true")),
            "--authentication-config needs Kubernetes 1.30",
            "use cluster.api_server.oidc",
        ),
        (
            "authorization-config",
            has("authorization-config") && review.machine.inventory.cluster.minor() < 30,
            "--authorization-config needs Kubernetes 1.30, since an older kubeadm adds --authorization-mode",
            "use cluster.api_server.authorization_webhook",
        ),
        (
            "authorization-config",
            has("authorization-config")
                && (has("authorization-mode") || api.first_with("authorization-webhook-").is_some()),
            "--authorization-config excludes --authorization-mode and the webhook's settings",
            "list the authorizers in the file",
        ),
        (
            "authorization-mode",
            modes.contains(&"Webhook") != has("authorization-webhook-config-file")
                && !has("authorization-config"),
            "the authorization mode Webhook and its configuration file go together",
            "use cluster.api_server.authorization_webhook, which sets both",
        ),
        (
            "authorization-mode",
            modes.iter().any(|mode| !MODES.contains(mode)),
            "--authorization-mode has an unknown mode",
            "use Node, RBAC and Webhook",
        ),
        (
            api.first_with("oidc-").unwrap_or_default(),
            has("oidc-issuer-url") != has("oidc-client-id"),
            "--oidc-issuer-url and --oidc-client-id go together",
            "use cluster.api_server.oidc",
        ),
    ];
    for (name, _, message, hint) in rules.into_iter().filter(|(_, is_broken, ..)| *is_broken) {
        review.refuse(api.place(review, name), format!("kube-apiserver would not start: {message}"), hint);
    }
    let lacks = |mode| !modes.is_empty() && !modes.contains(&mode) && !modes.contains(&"AlwaysAllow");
    if lacks("Node") || lacks("RBAC") {
        let message = "without the authorization modes Node and RBAC, kubelets and kubeadm are refused";
        review.warn(api.place(review, "authorization-mode"), message, "begin the list with Node,RBAC");
    }
    if api.values.get("anonymous-auth").is_some_and(|value| value.starts_with(['f', 'F', '0'])) {
        let message = match api.has_patched_probe {
            true => "with anonymous-auth off, no host can join",
            false => {
                "with anonymous-auth off, the API server fails its own liveness probe, and no host can join"
            }
        };
        let hint = "from Kubernetes 1.32 on, limit anonymous requests to /livez, /readyz and the ConfigMap cluster-info in cluster.api_server.authentication_config";
        review.warn(api.place(review, "anonymous-auth"), message, hint);
    }
}

fn check_admission(review: &mut Review, api: &Arguments) {
    let minor = review.machine.inventory.cluster.minor().max(*MINORS.start());
    let known = || {
        let current = PLUGINS.into_iter().filter(move |(_, first, last)| (*first..=*last).contains(&minor));
        current.flat_map(|(names, ..)| names.split_whitespace())
    };
    for name in ["enable-admission-plugins", "disable-admission-plugins"] {
        for plugin in api.list(name).into_iter().filter(|plugin| known().all(|one| one != *plugin)) {
            let found = Diagnostic::new(format!("Kubernetes 1.{minor} has no admission plugin `{plugin}`"));
            let is_gone = PLUGINS.iter().any(|(names, ..)| *names == plugin);
            let may_be_new =
                minor > NEWEST_LISTED && !is_gone && crate::diagnostic::nearest(plugin, known()).is_none();
            let found = if is_gone { found.hint("take it out") } else { found.suggest(plugin, known()) };
            match may_be_new {
                true => review.warn(
                    api.place(review, name),
                    format!("kprov knows no admission plugin `{plugin}`"),
                    "check its spelling",
                ),
                false => review.findings.error(found.at(api.place(review, name))),
            }
        }
    }
    let config = api.values.get("admission-control-config-file").map(String::as_str);
    for plugin in api.list("enable-admission-plugins") {
        if let Some(lack) = super::admission::lack(review.machine.inventory, plugin, config) {
            let message =
                format!("kube-apiserver would not start: the admission plugin {plugin} needs {lack}");
            let hint = "give it an entry in the file that cluster.api_server.admission.config names";
            review.refuse(api.place(review, "enable-admission-plugins"), message, hint);
        }
    }
    let (admission, disabled) =
        (&review.machine.inventory.cluster.api_server.admission, api.list("disable-admission-plugins"));
    // The inventory's own rules have reported a plugin in both of its lists.
    let is_reported = |plugin: &str| {
        [&admission.enable, &admission.disable].iter().all(|list| list.iter().any(|one| **one == *plugin))
    };
    for plugin in api
        .list("enable-admission-plugins")
        .into_iter()
        .filter(|one| disabled.contains(one) && !is_reported(one))
    {
        let message = format!("admission plugin {plugin} is both enabled and disabled");
        review.refuse(api.place(review, "disable-admission-plugins"), message, "keep it in one list");
    }
}

/// The first minor that no longer has the admission plugin.
pub fn removal_of_plugin(name: &str) -> Option<u32> {
    PLUGINS.iter().find(|(names, ..)| *names == name)?.2.checked_add(1)
}
