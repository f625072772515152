//! The rules of the kubelet's `ValidateKubeletConfiguration`, and of the managers that it starts.

use serde_json::Value;

use super::Review;
use super::kubelet_overlay::{FIELDS, flag_for, with_flags};
use super::types::{is_quantity, seconds};
use crate::diagnostic::{Location, nearest};
use crate::document::{leaves, strings};
use crate::inventory::Target;
use crate::inventory::host::ContainerRuntime;
use crate::inventory::network::Plugin;
use crate::inventory::patching::{Applied, Patched};
use crate::kubeadm::config;
use crate::resource::containerd::layout::Layout;
use crate::resource::release::Program;

const CHOICES: [(&str, &str); 9] = [
    ("authorization.mode", "Webhook AlwaysAllow"),
    ("cgroupDriver", "systemd cgroupfs"),
    ("configMapAndSecretChangeDetectionStrategy", "Watch Cache Get"),
    ("cpuManagerPolicy", "none static"),
    ("hairpinMode", "promiscuous-bridge hairpin-veth none"),
    ("memoryManagerPolicy", "None Static"),
    ("memorySwap.swapBehavior", "NoSwap LimitedSwap UnlimitedSwap"),
    ("topologyManagerPolicy", "none best-effort restricted single-numa-node"),
    ("topologyManagerScope", "container pod"),
];
const RANGES: [(&str, i64, i64); 6] = [
    ("imageGCHighThresholdPercent imageGCLowThresholdPercent", 0, 100),
    ("healthzPort port readOnlyPort", 0, 65535),
    ("oomScoreAdj", -1000, 1000),
    (
        "eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxPods podsPerCore registryBurst registryPullQPS",
        0,
        i32::MAX as i64,
    ),
    ("containerLogMaxWorkers maxParallelImagePulls", 1, i32::MAX as i64),
    ("containerLogMaxFiles", 2, i32::MAX as i64),
];
const SIGNALS: &str = "memory.available allocatableMemory.available nodefs.available nodefs.inodesFree \
    imagefs.available imagefs.inodesFree containerfs.available containerfs.inodesFree pid.available";
const ENFORCEMENTS: &str =
    "pods none system-reserved kube-reserved system-reserved-compressible kube-reserved-compressible";

/// The kubelet only logs a field that it does not know.
fn check_names(review: &mut Review) {
    for Applied { patch, differences, .. } in &review.patched.trace {
        for key in
            differences.iter().filter_map(|leaf| leaf.path.first()).filter(|key| !FIELDS.contains_key(*key))
        {
            let message = format!("kprov knows no kubelet setting `{key}`; the kubelet may ignore it");
            let meant = nearest(key, FIELDS.keys().map(String::as_str));
            let hint = meant.map_or("check its spelling".into(), |meant| format!("did you mean `{meant}`?"));
            review.warn(patch.location.clone(), message, hint);
        }
    }
}

/// The flag or the patch that set one of the fields.
fn place_beside_keys(review: &Review, fields: &[&str]) -> Option<Location> {
    let (inventory, host) = (review.machine.inventory, review.machine.host);
    let of_flag =
        flag_for(host, fields).map(|flag| inventory.locate_setting(host, &["kubelet", "args", flag]));
    of_flag.or_else(|| Some(review.patch_of(fields)?.location.clone()))
}

fn place(review: &Review, fields: &[&str]) -> Location {
    let snake = |c: char| if c.is_uppercase() { format!("_{}", c.to_ascii_lowercase()) } else { c.into() };
    let key: String = fields.first().copied().unwrap_or_default().chars().map(snake).collect();
    let of_key = || review.machine.inventory.locate_setting(review.machine.host, &["kubelet", &key]);
    place_beside_keys(review, fields).unwrap_or_else(of_key)
}

fn refuse(review: &mut Review, fields: &[&str], message: String, hint: &str) {
    review.refuse(place(review, fields), format!("the kubelet would not start: {message}"), hint);
}

pub(super) fn check(review: &mut Review) {
    check_names(review);
    let config = &with_flags(&review.patched.document, review.machine.host);
    check_values(review, config);
    check_thresholds(review, config);
    check_unguarded(review, config);
    check_pairs(review, config);
    check_cgroup_driver(review, config);
    check_addresses(review, config);
}

fn check_values(review: &mut Review, config: &Value) {
    for (field, value) in config.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        if let Some(kind) = FIELDS.get(field).filter(|kind| !kind.holds(value)) {
            refuse(
                review,
                &[field],
                format!("{field} must be {}, not {value}", kind.in_words()),
                "correct its type",
            );
        }
    }
    for (field, choices) in CHOICES {
        let value = leaves::get(config, &field.split('.').collect::<Vec<_>>()).and_then(Value::as_str);
        if let Some(value) =
            value.filter(|value| !value.is_empty() && choices.split(' ').all(|one| one != *value))
        {
            refuse(
                review,
                &[field],
                format!("{field} cannot be `{value}`"),
                &format!("use one of: {choices}"),
            );
        }
    }
    for (fields, least, most) in RANGES {
        for field in
            fields.split(' ').filter(|field| config[field].as_i64().is_some_and(|n| n < least || n > most))
        {
            refuse(
                review,
                &[field],
                format!("{field} cannot be {}", config[field]),
                &format!("use {least} to {most}"),
            );
        }
    }
}

fn entries(table: &Value) -> impl Iterator<Item = (&str, &str)> {
    table.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}

fn check_thresholds(review: &mut Review, config: &Value) {
    let is_share = |text: &str| {
        text.strip_suffix('%').and_then(|n| n.parse().ok()).is_some_and(|n| (0.0..=100.0).contains(&n))
    };
    for field in ["evictionHard", "evictionSoft", "evictionMinimumReclaim"] {
        for (signal, value) in entries(&config[field]) {
            if SIGNALS.split_whitespace().all(|known| known != signal) {
                refuse(
                    review,
                    &[field],
                    format!("`{signal}` is no eviction signal"),
                    &format!("use one of: {SIGNALS}"),
                );
            } else if !is_quantity(value) && !is_share(value) {
                refuse(
                    review,
                    &[field],
                    format!("`{value}` is no threshold for {signal}"),
                    "write it as `500Mi` or `10%`",
                );
            }
        }
    }
    for field in ["systemReserved", "kubeReserved"] {
        for (name, value) in entries(&config[field]).filter(|(_, value)| !is_quantity(value)) {
            refuse(
                review,
                &[field],
                format!("`{value}` is no quantity of {name}"),
                "write it as `500m` or `1Gi`",
            );
        }
    }
    if let Some(size) =
        config["containerLogMaxSize"].as_str().filter(|size| !size.is_empty() && !is_quantity(size))
    {
        refuse(
            review,
            &["containerLogMaxSize"],
            format!("`{size}` is no size of a log"),
            "write it as `10Mi`",
        );
    }
}

fn check_unguarded(review: &mut Review, config: &Value) {
    let Some(set) = config["evictionHard"].as_object() else { return };
    let merges =
        config["mergeDefaultEvictionSettings"] == true && review.machine.inventory.cluster.minor() >= 33;
    let lost = config::kubelet::HARD_EVICTION.iter().map(|(signal, _)| *signal);
    let lost = crate::text::joined(lost.filter(|signal| !set.contains_key(*signal)), ", ");
    if !lost.is_empty() && !merges {
        let message = format!(
            "the kubelet drops each default threshold that evictionHard does not name, so nothing guards {lost}"
        );
        let hint = "use kubelet.eviction_hard, which keeps them; \"0%\" turns one off on purpose";
        review.warn(place(review, &["evictionHard"]), message, hint);
    }
}

fn check_pairs(review: &mut Review, config: &Value) {
    let is_set = |field: &str| ![Value::Null, "".into(), Value::Array(Vec::new())].contains(&config[field]);
    let number = |field: &str, default| config[field].as_i64().unwrap_or(default);
    let time = |field: &str| config[field].as_str().and_then(seconds).unwrap_or_default();
    let enforced: Vec<&str> = strings(&config["enforceNodeAllocatable"]).collect();
    let enforces = |what: &str| enforced.iter().any(|one| one.starts_with(what));
    let reserves_cpu = is_set("reservedSystemCPUs")
        || ["systemReserved", "kubeReserved"]
            .iter()
            .any(|field| config[field]["cpu"].as_str().is_some_and(|cpu| cpu != "0"));
    let has_cgroup = is_set("systemReservedCgroup") || is_set("kubeReservedCgroup");
    // The inventory's own rules have reported these two of its keys.
    let is_patched = |fields: &[&str]| place_beside_keys(review, fields).is_some();
    let rules: [(bool, &[&str], &str); 14] = [
        (
            number("imageGCLowThresholdPercent", 80) >= number("imageGCHighThresholdPercent", 85),
            &["imageGCLowThresholdPercent", "imageGCHighThresholdPercent"],
            "imageGCLowThresholdPercent (80 by default) must be below imageGCHighThresholdPercent (85)",
        ),
        (
            number("maxParallelImagePulls", 1) > 1 && config["serializeImagePulls"] == true,
            &["maxParallelImagePulls", "serializeImagePulls"],
            "maxParallelImagePulls above 1 needs serializeImagePulls = false",
        ),
        (
            config["cpuManagerPolicy"] == "static" && !reserves_cpu,
            &["cpuManagerPolicy"],
            "the static CPU manager needs reserved CPU, as in kubelet.system_reserved.cpu",
        ),
        (
            config["memoryManagerPolicy"] == "Static" && !is_set("reservedMemory"),
            &["memoryManagerPolicy"],
            "the static memory manager needs reservedMemory",
        ),
        (
            is_set("reservedSystemCPUs") && has_cgroup,
            &["reservedSystemCPUs"],
            "reservedSystemCPUs excludes systemReservedCgroup and kubeReservedCgroup",
        ),
        (
            enforces("system-reserved") && !is_set("systemReservedCgroup")
                || enforces("kube-reserved") && !is_set("kubeReservedCgroup"),
            &["enforceNodeAllocatable"],
            "enforcing a reservation needs its systemReservedCgroup or kubeReservedCgroup",
        ),
        (
            enforced.iter().any(|one| ENFORCEMENTS.split(' ').all(|known| known != *one))
                || enforces("none") && enforced.len() > 1,
            &["enforceNodeAllocatable"],
            "enforceNodeAllocatable takes pods, system-reserved and kube-reserved, or none alone",
        ),
        (
            config["cgroupsPerQOS"] == false
                && (config["enforceNodeAllocatable"].is_null() || !enforced.is_empty() && !enforces("none")),
            &["cgroupsPerQOS"],
            "cgroupsPerQOS = false needs an empty enforceNodeAllocatable",
        ),
        (
            is_set("systemCgroups") && !is_set("cgroupRoot"),
            &["systemCgroups"],
            "systemCgroups needs cgroupRoot",
        ),
        (
            config["serverTLSBootstrap"] == true
                && config["featureGates"]["RotateKubeletServerCertificate"] == false,
            &["rotateServerCertificates", "serverTLSBootstrap"],
            "serving certificates need the feature gate RotateKubeletServerCertificate",
        ),
        (
            is_set("shutdownGracePeriodByPodPriority") && time("shutdownGracePeriod") > 0.0,
            &["shutdownGracePeriodByPodPriority"],
            "shutdownGracePeriodByPodPriority excludes shutdownGracePeriod",
        ),
        (
            time("imageMaximumGCAge") > 0.0
                && time("imageMaximumGCAge")
                    <= config["imageMinimumGCAge"].as_str().and_then(seconds).unwrap_or(120.0),
            &["imageMaximumGCAge", "imageMinimumGCAge"],
            "imageMaximumGCAge must be above imageMinimumGCAge (2m by default)",
        ),
        (
            time("shutdownGracePeriodCriticalPods") > time("shutdownGracePeriod")
                && is_patched(&["shutdownGracePeriod", "shutdownGracePeriodCriticalPods"]),
            &["shutdownGracePeriod", "shutdownGracePeriodCriticalPods"],
            "shutdownGracePeriodCriticalPods is longer than shutdownGracePeriod",
        ),
        (
            entries(&config["evictionSoft"])
                .any(|(signal, _)| config["evictionSoftGracePeriod"][signal].is_null())
                && is_patched(&["evictionSoft", "evictionSoftGracePeriod"]),
            &["evictionSoft", "evictionSoftGracePeriod"],
            "each signal of evictionSoft needs an evictionSoftGracePeriod",
        ),
    ];
    for (_, fields, message) in rules.into_iter().filter(|(is_broken, ..)| *is_broken) {
        refuse(review, fields, message.into(), "change one of the settings");
    }
}

/// With two drivers pods start, and are killed again and again.
fn check_cgroup_driver(review: &mut Review, kubelet: &Value) {
    let machine = review.machine;
    let runtime_has_systemd = match machine.host.runtime {
        ContainerRuntime::CriO => true,
        ContainerRuntime::Containerd => {
            let Ok(Patched { document, .. }) = config::patched(machine, Target::Containerd) else { return };
            leaves::get(&document, &Layout::of(&document).systemd_cgroup()) == Some(&true.into())
        }
    };
    let driver = kubelet["cgroupDriver"].as_str().unwrap_or("systemd");
    if (driver == "systemd") == runtime_has_systemd || !["systemd", "cgroupfs"].contains(&driver) {
        return;
    }
    let of_runtime = machine.host.patches.iter().rfind(|patch| patch.written.target == Target::Containerd);
    let of_runtime = of_runtime.map(|patch| patch.location.clone());
    let Some(at) = place_beside_keys(review, &["cgroupDriver"]).or(of_runtime) else { return };
    let message =
        format!("the kubelet has the cgroup driver {driver}, and {} the other", machine.host.runtime.name());
    let hint = "give the kubelet's cgroupDriver and containerd's SystemdCgroup the same";
    let kubelet_asks_runtime = machine.inventory.cluster.minor() >= 31
        && (machine.host.runtime == ContainerRuntime::CriO
            || Program::Containerd.version(machine).major >= 2);
    match kubelet_asks_runtime {
        true => review.warn(at, format!("{message}, which wins"), hint),
        false => review.refuse(at, message, hint),
    }
}

/// Calico and kube-ovn do not go by the node's pod CIDR.
fn check_addresses(review: &mut Review, config: &Value) {
    let inventory = review.machine.inventory;
    let (network, pods) = (&inventory.network, config["maxPods"].as_u64().unwrap_or(110));
    let goes_by_cidr = matches!(network.plugin, Plugin::Bridge | Plugin::Flannel | Plugin::Cilium);
    for range in network.pod_ranges().filter(|_| goes_by_cidr) {
        let prefix = network.node_prefix_in(range);
        let addresses = (1u64 << range.max_prefix_len().saturating_sub(prefix).min(32)).saturating_sub(3);
        if pods > addresses {
            let at = if config["maxPods"].is_null() {
                inventory.locate(&["network", "node_prefix"])
            } else {
                place(review, &["maxPods"])
            };
            let message =
                format!("a node takes {pods} pods, and its pod CIDR, a /{prefix}, has {addresses} addresses");
            review.warn(at, message, "lower kubelet.max_pods or, for a new cluster, network.node_prefix");
        }
    }
}
