//! kubespray's `metallb_config`, as kprov's keys or, where those cannot say it, as MetalLB's own objects.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value as Json, json};

use super::{entries, field, is_on, number};
use crate::document::{items, strings, without_blanks};
use crate::import::ansible::jinja::Outcome;

const BGP_PORT: u64 = 179;

/// Up to 2.21 each pool names its protocol, and every peer is told of every BGP pool.
pub fn from_old_variables(old: &Json) -> Outcome<Json> {
    let pools = |is_bgp: bool| -> Json {
        let own = entries(&old["pools"]).filter(|(_, pool)| (pool["protocol"] == "bgp") == is_bgp);
        own.map(|(name, _)| name.as_str()).collect()
    };
    let peer = |(index, peer): (usize, &Json)| {
        let fields = entries(peer).map(|(name, value)| (name.clone(), value.clone()));
        (
            format!("router{}", index + 1),
            fields.chain([("address_pool".into(), pools(true))]).collect::<Json>(),
        )
    };
    let peers: Json = items(&old["peers"]).enumerate().map(peer).collect();
    Ok(json!({"address_pools": old["pools"], "layer2": pools(false), "layer3": {"metallb_peers": peers}}))
}

fn peers(config: &Json) -> impl Iterator<Item = (&String, &Json)> {
    entries(&config["layer3"]["metallb_peers"])
}

fn contains(range: &str, address: IpAddr) -> bool {
    match range
        .split_once('-')
        .map(|(first, last)| (first.trim().parse::<IpAddr>(), last.trim().parse::<IpAddr>()))
    {
        Some((Ok(first), Ok(last))) => (first..=last).contains(&address),
        _ => range.parse::<IpNet>().is_ok_and(|range| range.contains(&address)),
    }
}

/// The keys announce each pool in one way, to every peer, and refuse a pool with a host's address.
fn fits_keys(config: &Json, hosts: &Json) -> bool {
    let is_in = |list: &Json, name: &str| strings(list).any(|listed| listed == name);
    let pool_fits = |(name, pool): (&String, &Json)| {
        let mut hosts = strings(hosts).filter_map(|address| address.parse().ok());
        let is_shared = hosts.any(|host| strings(&pool["ip_range"]).any(|range| contains(range, host)));
        let told = peers(config).filter(|(_, peer)| is_in(&peer["address_pool"], name)).count();
        let is_plain = if is_in(&config["layer2"], name) {
            told == 0
        } else {
            told > 0 && told == peers(config).count()
        };
        is_plain && !is_shared && !is_on(&pool["avoid_buggy_ips"])
    };
    let peer_fits = |(_, peer): (&String, &Json)| {
        const FIELDS: [&str; 6] =
            ["peer_address", "peer_asn", "my_asn", "password", "multihop", "address_pool"];
        let settings = entries(&config["layer3"]["defaults"]).chain(entries(peer));
        settings
            .into_iter()
            .all(|(name, value)| FIELDS.contains(&name.as_str()) || name == "peer_port" && *value == BGP_PORT)
            && peers(config).all(|(_, other)| other["my_asn"] == peer["my_asn"])
    };
    entries(&config["address_pools"]).all(pool_fits) && peers(config).all(peer_fits)
}

/// `network.metallb`, or null if that cannot say the same. `hosts` are the hosts' addresses.
pub fn keys(config: &Json, hosts: &Json) -> Outcome<Json> {
    if !fits_keys(config, hosts) {
        return Ok(Json::Null);
    }
    let asn = peers(config).next().map(|(_, peer)| number(&peer["my_asn"])).transpose()?;
    let pool = |(name, pool): (&String, &Json)| {
        let is_manual = pool.get("auto_assign").is_some_and(|flag| !is_on(flag));
        let is_layer2 = asn.is_some() && strings(&config["layer2"]).any(|listed| listed == name);
        let own = json!({"addresses": pool["ip_range"], "auto_assign": is_manual.then_some(false), "layer2": is_layer2.then_some(true)});
        (name.clone(), own)
    };
    let peer = |(name, peer): (&String, &Json)| {
        let own = json!({
            "address": field(peer, "peer_address")?,
            "asn": number(&peer["peer_asn"])?,
            "password": peer.get("password").map(|it| it.as_str().map_or_else(|| it.to_string(), String::from)),
            "multihop": is_on(&peer["multihop"]).then_some(true),
        });
        Ok((name.clone(), own))
    };
    let pools: Json = entries(&config["address_pools"]).map(pool).collect();
    let peers = peers(config).map(peer).collect::<Outcome<Json>>()?;
    Ok(without_blanks(json!({"pools": pools, "bgp": {"asn": asn, "peers": peers}})))
}

/// The pools and their layer 2 announcements.
pub fn objects(config: &Json, namespace: &str) -> Json {
    let object = |kind: &str, name: &str, spec: Json| {
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": metadata, "spec": without_blanks(spec)})
    };
    let pools = entries(&config["address_pools"]).map(|(name, pool)| {
        let spec = json!({"addresses": pool["ip_range"], "autoAssign": pool["auto_assign"], "avoidBuggyIPs": pool["avoid_buggy_ips"]});
        object("IPAddressPool", name, spec)
    });
    let announced = strings(&config["layer2"])
        .map(|pool| object("L2Advertisement", pool, json!({"ipAddressPools": [pool]})));
    pools.chain(announced).collect()
}
