//! The pod networks and one-line add-ons, from their data in `playbooks/addons`.

mod order;
mod routing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::template::fill;
use crate::addon::in_place::{CALICO, DNS_CACHE, Installation};
use crate::addon::record::{self, AddOnRecord};
use crate::addon::{self, AddOn, Content, Extras, Source};
use crate::diagnostic::{Context, Diagnostic, Location, Result};
use crate::document;
use crate::facts::{ClusterView, Survey};
use crate::inventory::Version;
use crate::inventory::add_on::{AddOnSettings, Values};
use crate::inventory::host::{KUBELET_ROOT, Role};
use crate::inventory::network::ProxyMode;
use crate::inventory::values::{Image, Word};

macro_rules! entries {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../playbooks/addons/", $name, ".yaml")))),*] };
}
const NETWORKS: [(&str, &str); 5] = entries!("calico", "cilium", "flannel", "kube-ovn", "multus");
const ONE_LINERS: [(&str, &str); 10] = entries!(
    "kube-network-policies",
    "node-local-dns",
    "metrics-server",
    "cert-manager",
    "metallb",
    "gateway-api",
    "traefik",
    "ingress-nginx",
    "local-path-storage",
    "nvidia-device-plugin"
);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    /// For an entry that is no chart: all the values that it takes.
    values: Option<Values>,
    pub needs_worker: bool,
}

impl Defaults {
    pub fn of(name: &str) -> Result<Self> {
        let all =
            toml::from_str::<BTreeMap<String, Self>>(include_str!("../../../playbooks/addons/defaults.toml"));
        Ok(all.context("the catalogue is broken")?.remove(name).unwrap_or_default())
    }
}

/// An entry has one, or a few that go in order.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Part {
    suffix: String,
    manifest: Option<String>,
    objects: Vec<Value>,
    repository: Option<String>,
    chart: Option<String>,
    version: String,
    namespace: Option<String>,
    values: Values,
    images: Vec<Image>,
    extras: Extras,
}

/// A way to the API that needs neither /etc/hosts nor DNS.
fn api_address(survey: &Survey) -> Value {
    let cluster = &survey.inventory.cluster;
    let endpoint = cluster.endpoint();
    if endpoint.host.parse::<IpAddr>().is_ok() {
        return json!({"host": endpoint.host, "port": endpoint.port});
    }
    let first = survey.control_plane_machines().next().map(|plane| plane.address());
    json!({"host": cluster.virtual_ip.as_ref().map(|vip| vip.address.0).or(first), "port": cluster.api_port()})
}

/// What the entries' templates may use.
fn cluster_values(survey: &Survey) -> Value {
    let inventory = survey.inventory;
    let (cluster, network) = (&inventory.cluster, &inventory.network);
    let family = |pods: IpNet| {
        let is_alike = |range: &IpNet| range.addr().is_ipv6() == pods.addr().is_ipv6();
        json!({
            "name": if pods.addr().is_ipv6() { "v6" } else { "v4" },
            "pods": pods,
            "gateway": pods.hosts().find(|address| *address != pods.network()),
            "services": network.service_ranges().find(is_alike),
        })
    };
    let nodes = || inventory.hosts.values().filter(|host| !host.is_dedicated_etcd());
    let kubelet_dirs: indexmap::IndexSet<&str> =
        nodes().map(|host| host.kubelet.data_dir.as_deref().unwrap_or(KUBELET_ROOT)).collect();
    json!({
        "families": network.pod_ranges().map(family).collect::<Vec<_>>(),
        "has_ipv4": network.pod_ranges().any(|range| range.addr().is_ipv4()),
        "has_ipv6": network.has_ipv6(),
        "endpoint": {"host": cluster.endpoint().host, "port": cluster.endpoint().port},
        "has_own_endpoint": cluster.endpoint.is_some(),
        "api_address": api_address(survey),
        "has_nftables": network.kube_proxy.mode == ProxyMode::Nftables,
        "has_working_control_plane": nodes().any(|host| host.is_control_plane() && host.roles.contains(&Role::Worker)),
        "control_planes": survey.api_servers().map(|(_, address)| address).collect::<Vec<_>>(),
        "kubelet_dir": kubelet_dirs.first().filter(|_| kubelet_dirs.len() == 1),
        "has_one_node": nodes().count() == 1,
        "has_kube_proxy": network.kube_proxy.enabled,
        "has_gateway_api": inventory.addons.contains_key("gateway-api"),
        "calico": {"encapsulation": network.calico.encapsulation.unwrap_or_default().name(), "has_bgp": network.calico.runs_bgp()},
        "has_multus": network.multus,
        "has_signed_kubelets": nodes().all(|host| host.kubelet.rotate_server_certificates),
        "has_nvidia_runtime": nodes().any(|host| host.containerd.runtimes.keys().any(|name| &**name == "nvidia")),
        "domain": cluster.domain(),
        "dns_address": network.dns_address(),
        "intercepts_dns": network.can_intercept_dns(),
        "image_repository": cluster.image_repository(),
    })
}

fn own_values(defaults: &Values, settings: &AddOnSettings) -> Result<Value> {
    let values = AddOn::values_over(defaults.clone().into(), settings)?;
    for (key, value) in values.as_object().into_iter().flatten() {
        let unknown = || {
            Diagnostic::new(format!("it takes no value `{key}`"))
                .suggest(key, defaults.keys().map(String::as_str))
        };
        let default = defaults.get(key).ok_or_else(|| unknown().or_hint("remove it"))?;
        let family = |value: &Value| Some(value.as_str()?.parse::<IpAddr>().ok()?.is_ipv6());
        if std::mem::discriminant(default) != std::mem::discriminant(value)
            || family(default) != family(value)
        {
            return Err(Diagnostic::new(format!("values.{key} is not of its kind"))
                .hint(format!("write it like {default}")));
        }
    }
    Ok(values)
}

/// The settings that an installation which is kept in place would not follow.
fn check_in_place(
    name: &str,
    settings: &AddOnSettings,
    values: &Value,
    record: &AddOnRecord,
    view: Option<&ClusterView>,
) -> Result<()> {
    let refuse = |message: String, hint: &str| Err(Diagnostic::new(message).hint(hint));
    let address = view.and_then(|view| DNS_CACHE.address(view)).filter(|_| name == DNS_CACHE.name);
    match (settings.in_place, address) {
        (false, _) if Installation::named(name).is_some_and(|one| one.is_recorded(record)) => refuse(
            format!("{name} is kept in place, and a second installation would fight with it"),
            &format!("put `in_place = true` back under [addons.{name}]"),
        ),
        (true, _) if name == CALICO.name && *values != json!({}) => {
            refuse("values have no effect on a Calico that is kept in place".into(), "edit its own objects")
        }
        (true, Some(address)) if values["address"] != address => refuse(
            format!("the cache that is kept in place listens at {address}"),
            "set that as values.address",
        ),
        _ => Ok(()),
    }
}

fn entry(
    survey: &Survey,
    (name, template): (&str, &str),
    settings: &AddOnSettings,
    at: Location,
) -> Result<Vec<AddOn>> {
    let (mut defaults, default_version) = (Defaults::of(name)?, survey.default_version(name));
    if let Some(values) = defaults.values.as_mut().filter(|_| name == "node-local-dns") {
        values.insert("address".into(), survey.inventory.network.default_dns_cache().into());
    }
    // A new kprov's default upgrades nothing.
    let (view, record) = (survey.view.as_deref(), AddOnRecord::read(survey.view.as_deref(), name)?);
    let running = Installation::named(name).zip(view).filter(|_| settings.in_place);
    let installed =
        Version::parse(&record.version).or(running.as_ref().and_then(|(one, view)| one.version(view)));
    let version = match &settings.version {
        Some(text) => Version::parse(text).ok_or_else(|| {
            Diagnostic::new(format!("`{text}` is not a version"))
                .hint(format!("write it like \"{default_version}\""))
        })?,
        None => installed.unwrap_or(default_version),
    };
    if let Some((installation, view)) = &running {
        installation.check(view, version)?;
    }
    if name == "calico"
        && !settings.in_place
        && version.minor < 28
        && !survey.inventory.network.kube_proxy.enabled
    {
        let error =
            Diagnostic::new("only from Calico 3.28 on can its chart be told where the API is, as eBPF needs");
        return Err(error.hint("keep kube-proxy, or set a newer network.version"));
    }
    let mut context = cluster_values(survey);
    let values = defaults.values.as_ref().map(|defaults| own_values(defaults, settings)).transpose()?;
    let given = AddOn::values_over(json!({}), settings)?;
    check_in_place(name, settings, &given, &record, view)?;
    context["in_place"] = settings.in_place.into();
    let (has_api_server, controller) = (given["apiServer"]["enabled"] != false, &given["controller"]);
    context["uses_host_ports"] =
        (controller["hostNetwork"] == true || controller["hostPort"]["enabled"] == true).into();
    context["has_api_server"] = has_api_server.into();
    json_patch::merge(&mut context, &json!({"version": version, "minor": version.minor, "values": values}));
    let parts = document::from_yaml(&fill(name, template, context)?.1, name)?;

    let mut add_ons: Vec<AddOn> = Vec::new();
    for part in serde_json::from_value::<Vec<Part>>(parts).context("the catalogue is broken")? {
        let source = match (part.manifest, part.repository, part.chart) {
            (Some(url), ..) => Source::Url(url),
            (_, Some(repository), Some(chart)) => {
                Source::RepositoryChart { repository, chart, version: part.version }
            }
            (_, None, Some(reference)) => Source::OciChart { reference, version: part.version },
            (.., None) => Source::Inline(part.objects),
        };
        let mut settings = settings.clone();
        settings.images.extend(part.images);
        settings.depends_on.extend(add_ons.last().and_then(|last| Word::try_from(last.name.clone()).ok()));
        let mut add_on = AddOn {
            name: format!("{name}{}", part.suffix),
            location: at.clone(),
            source,
            version: version.to_string(),
            namespace: settings
                .namespace
                .as_deref()
                .or(part.namespace.as_deref())
                .unwrap_or("kube-system")
                .into(),
            values: json!({}),
            settings,
            extras: part.extras,
            content: Content::NotLoaded,
        };
        if add_on.is_chart() {
            add_on.values = AddOn::values_over(part.values.into(), &add_on.settings)?;
        } else if let Some((installation, view)) = &running {
            add_on.extras.kept = installation.workloads_at(version, view);
        }
        add_on.refuse_idle_keys(survey.inventory)?;
        add_ons.push(add_on);
    }
    if let Some((last, settings)) =
        add_ons.last().zip(routing::of(name, &survey.inventory.network, has_api_server))
    {
        add_ons.extend(configuration(survey, last, settings));
    }
    Ok(add_ons)
}

/// Once installed it stays an add-on, also with no objects, so that dropping its settings deletes them.
fn configuration(survey: &Survey, chart: &AddOn, made: routing::Configuration) -> Option<AddOn> {
    let name = format!("{}-config", chart.name);
    let is_installed = survey.view.iter().flat_map(|view| record::names(view)).any(|other| other == name);
    // An add-on of the operator's may have this name.
    let is_left_over = is_installed && !survey.inventory.addons.contains_key(&name);
    let depends_on = Vec::from_iter(Word::try_from(chart.name.clone()).ok());
    (is_left_over || !made.objects.is_empty()).then(|| AddOn {
        name,
        location: survey.inventory.locate(&["network", &chart.name]),
        source: Source::Inline(made.objects),
        version: String::new(),
        namespace: chart.namespace.clone(),
        values: json!({}),
        settings: AddOnSettings { secrets: made.secrets, depends_on, ..AddOnSettings::default() },
        extras: Extras::default(),
        content: Content::NotLoaded,
    })
}

fn pod_network(survey: &Survey) -> Result<Vec<AddOn>> {
    let (inventory, network) = (survey.inventory, &survey.inventory.network);
    let mut add_ons: Vec<AddOn> = Vec::new();
    for (name, template) in NETWORKS {
        let is_plugin = network.plugin.add_on() == Some(name);
        let listed = inventory.addons.get(name).filter(|settings| settings.is_from_catalogue());
        let at = inventory.locate(&["network", if is_plugin { "plugin" } else { "multus" }]);
        if !(is_plugin || name == "multus" && network.multus) {
            continue;
        }
        let mut settings = listed.cloned().unwrap_or_default();
        if is_plugin {
            settings.version =
                network.version.and_then(|one| one.to_string().try_into().ok()).or(settings.version);
            settings.values.extend(network.values.clone());
            settings.depends_on.extend(network.depends_on.clone());
        }
        settings.depends_on.extend(add_ons.last().and_then(|last| Word::try_from(last.name.clone()).ok()));
        add_ons.extend(
            entry(survey, (name, template), &settings, at.clone()).map_err(|error| locate(error, at))?,
        );
    }
    Ok(add_ons)
}

fn locate(error: Diagnostic, at: Location) -> Diagnostic {
    if error.location.is_some() { error } else { error.at(at) }
}

/// Every add-on that the inventory asks for, in an order in which they can be installed. None is loaded yet.
pub fn wanted(survey: &Survey) -> Result<Vec<AddOn>> {
    let inventory = survey.inventory;
    let mut add_ons = pod_network(survey)?;
    let network: Vec<String> = add_ons.iter().map(|add_on| add_on.name.clone()).collect();
    for (name, settings) in &inventory.addons {
        let at = inventory.locate(&["addons", name]);
        let refusal = |message: String| Diagnostic::new(message).at(at.clone());
        let found = match (settings.is_from_catalogue(), ONE_LINERS.into_iter().find(|(one, _)| one == name))
        {
            (true, _) if network.contains(name) => continue,
            (false, _) if network.contains(name) => {
                Err(refusal(format!("{name} is the pod network already"))
                    .hint("set network.plugin = \"none\" to bring your own"))
            }
            (false, _) => AddOn::custom(inventory, name, settings).map(|add_on| vec![add_on]),
            (true, Some(one_liner)) => entry(survey, one_liner, settings, at.clone()),
            (true, None) if NETWORKS.iter().any(|(one, _)| one == name) => {
                Err(refusal(format!("{name} is turned on in [network]"))
                    .hint("set network.plugin or network.multus"))
            }
            (true, None) => Err(refusal(format!(
                "the add-on {name} has no `manifest` or `chart`, and kprov knows none of that name"
            ))
            .suggest(name, ONE_LINERS.map(|(name, _)| name))),
        };
        add_ons.extend(found.map_err(|error| locate(error, at.clone()))?);
    }
    order::add_implied_dependencies(inventory, &mut add_ons, network.len());
    addon::in_order(add_ons)
}
