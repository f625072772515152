//! The `ipaddr` family of filters. Like the originals, they answer `false` for what is no address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use minijinja::value::ValueKind;
use minijinja::{Environment, Value};

use super::{Outcome, failure, undefined};

pub fn add_to(environment: &mut Environment) {
    for (name, family) in [("ipaddr", None), ("ipv4", Some(false)), ("ipv6", Some(true))] {
        environment.add_filter(name, move |value: Value, query: Option<Value>| {
            ipaddr(&value, &query.map(|query| query.to_string()).unwrap_or_default(), family)
        });
    }
    environment.add_filter("ipwrap", |text: String| match text.parse::<Ipv6Addr>() {
        Ok(_) => format!("[{text}]"),
        Err(_) => text,
    });
    environment.add_filter("nthhost", |text: &str, index: i64| {
        or_false(parse(text).and_then(|net| nth(net, index)))
    });
    environment.add_filter("ipmath", |text: &str, amount: i64| {
        or_false(parse(text).and_then(|net| moved(net.addr(), amount.into())))
    });
    environment.add_filter("ipsubnet", |text: &str, prefix: Option<u8>, index: Option<i64>| {
        or_false(parse(text).and_then(|net| subnet(net, prefix, index)))
    });
}

fn or_false(answer: Option<impl ToString>) -> Value {
    answer.map_or(false.into(), |answer| answer.to_string().into())
}

fn parse(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

fn moved(address: IpAddr, by: i128) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(start) => {
            Ipv4Addr::from_bits(start.to_bits().checked_add_signed(by.try_into().ok()?)?).into()
        }
        IpAddr::V6(start) => Ipv6Addr::from_bits(start.to_bits().checked_add_signed(by)?).into(),
    })
}

/// A negative index counts from the end.
fn nth(net: IpNet, index: i64) -> Option<IpAddr> {
    let address = if index < 0 {
        moved(net.broadcast(), i128::from(index) + 1)
    } else {
        moved(net.network(), index.into())
    };
    address.filter(|address| net.contains(address))
}

fn subnet(net: IpNet, prefix: Option<u8>, index: Option<i64>) -> Option<String> {
    let Some(prefix) = prefix else { return Some(net.trunc().to_string()) };
    let Some(more_bits) = prefix.checked_sub(net.prefix_len()) else {
        return Some(IpNet::new(net.addr(), prefix).ok()?.trunc().to_string());
    };
    let count = 2_i128.checked_pow(more_bits.into())?;
    let Some(index) = index else { return Some(count.to_string()) };
    let size = 2_i128.checked_pow(net.max_prefix_len().checked_sub(prefix)?.into())?;
    let position = Some(i128::from(index)).filter(|index| (-count..count).contains(index))?.rem_euclid(count);
    Some(format!("{}/{prefix}", moved(net.network(), position.checked_mul(size)?)?))
}

fn ipaddr(value: &Value, query: &str, wants_ipv6: Option<bool>) -> Outcome<Value> {
    if value.is_undefined() {
        return Err(undefined());
    }
    if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        let answers = value.try_iter()?.map(|item| ipaddr(&item, query, wants_ipv6));
        return answers.filter(|answer| answer.as_ref().map_or(true, Value::is_true)).collect();
    }
    let is_of_family = |net: &IpNet| wants_ipv6.is_none_or(|ipv6| ipv6 == net.addr().is_ipv6());
    let Some(net) = value.as_str().and_then(parse).filter(is_of_family) else { return Ok(false.into()) };
    let (prefix, host_bits) = (net.prefix_len(), net.max_prefix_len() - net.prefix_len());
    let is_range = host_bits > 0 && net.addr() == net.network();
    Ok(match query {
        "" => value.clone(),
        "address" => or_false((!is_range || host_bits == 1).then(|| net.addr())),
        "host" | "address/prefix" => or_false((!is_range).then_some(net)),
        "net" => or_false(is_range.then_some(net)),
        "subnet" | "network/prefix" => net.trunc().to_string().into(),
        "network" => net.network().to_string().into(),
        "netmask" => net.netmask().to_string().into(),
        "broadcast" => net.broadcast().to_string().into(),
        "first_usable" => or_false(nth(net, 1)),
        "last_usable" => or_false(nth(net, -2)),
        "prefix" => prefix.into(),
        "size" => 2_u128.saturating_pow(host_bits.into()).into(),
        "version" => (if net.addr().is_ipv6() { 6 } else { 4 }).into(),
        "bool" => true.into(),
        _ => match (query.parse(), parse(query)) {
            (Ok(index), _) => or_false(nth(net, index).map(|address| format!("{address}/{prefix}"))),
            (_, Some(range)) => or_false(range.contains(&net).then_some(value)),
            _ => return Err(failure(format!("kprov's ipaddr has no query `{query}`"))),
        },
    })
}
