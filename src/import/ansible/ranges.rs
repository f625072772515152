//! Host patterns, such as `node[01:10]:2222`.

use crate::diagnostic::{Diagnostic, Result};
use crate::limits::{self, MAX_HOSTS};

const MAX_PATTERN_BYTES: usize = 1024;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The names, and the SSH port.
pub fn expand(pattern: &str) -> Result<(Vec<String>, Option<u16>)> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(limits::past(format!(
            "a host's name is longer than the limit of {MAX_PATTERN_BYTES} bytes"
        )));
    }
    if crate::text::has_lookalikes(pattern) {
        return Err(Diagnostic::new("a host's name holds curly quotes or a no-break space")
            .hint("retype the line with straight quotes and plain spaces"));
    }
    let (mut rest, port) = split_port(pattern);
    if rest.is_empty() || rest.ends_with(':') || rest == "---" {
        return Err(Diagnostic::new("not a host name").hint("a YAML inventory's name ends in .yml or .yaml"));
    }
    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let malformed =
            || Diagnostic::new("not a range of hosts").hint("write it as `n[01:10]`, `n[a:c]` or `n[1:9:2]`");
        let (range, tail) = tail.split_once(']').ok_or_else(malformed)?;
        let steps = steps(range).ok_or_else(malformed)?;
        if names.len() * steps.len() > MAX_HOSTS {
            return Err(too_many_hosts());
        }
        names = names
            .iter()
            .flat_map(|name| steps.iter().map(move |step| format!("{name}{head}{step}")))
            .collect();
        rest = tail;
    }
    Ok((names.into_iter().map(|name| name + rest).collect(), port))
}

pub fn too_many_hosts() -> Diagnostic {
    limits::past(format!("more hosts than the limit of {MAX_HOSTS}"))
}

fn split_port(pattern: &str) -> (&str, Option<u16>) {
    let Some((host, Ok(port))) = pattern.rsplit_once(':').map(|(host, port)| (host, port.parse())) else {
        return (pattern, None);
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let mut outside_ranges = host.split(']').filter_map(|piece| piece.split('[').next());
    match bracketed.filter(|inner| inner.parse::<std::net::IpAddr>().is_ok()) {
        Some(address) => (address, Some(port)),
        // The end of an IPv6 address is no port.
        None if outside_ranges.any(|piece| piece.contains(':')) => (pattern, None),
        None => (host, Some(port)),
    }
}

fn steps(range: &str) -> Option<Vec<String>> {
    let (first, last, stride) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, stride] => (first, last, stride.parse().ok().filter(|stride| *stride > 0)?),
        _ => return None,
    };
    let letter = |bound: &str| LETTERS.find(bound).filter(|_| bound.len() == 1);
    if let (Some(first), Some(last)) = (letter(first), letter(last)) {
        return Some(LETTERS.get(first..=last)?.chars().step_by(stride).map(String::from).collect());
    }
    let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
    let numbers = if first.is_empty() { 0 } else { first.parse::<u64>().ok()? }..=last.parse().ok()?;
    let names = numbers.step_by(stride).take(MAX_HOSTS + 1).map(|number| format!("{number:0width$}"));
    (width == 0 || width == last.len() && width < 64).then(|| names.collect())
}
