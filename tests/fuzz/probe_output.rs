use crate::facts::Facts;
use crate::facts::etcd::Etcd;
use crate::facts::probe::{Observation, parse_files};
use crate::transport::root_shell::split;

const MARKER: &str = "@@";

/// The input is one batch: the files, the facts, the certificates, and etcd's members and status.
pub fn is_read_whole_or_refused(printed: &[u8]) {
    let commands = ["gathered", "certificates", "members", "status"];
    let count = 1 + commands.len();
    let Some(outputs) = split(printed, MARKER.repeat(count).as_bytes(), MARKER, count) else { return };
    let frames: Vec<_> =
        outputs.iter().map(|output| output.stdout.len() + MARKER.len() + "000".len()).collect();
    assert!(printed.starts_with(&outputs[0].stdout));
    let cut_short = &printed[..frames.iter().sum::<usize>() - 1];
    assert!(split(cut_short, MARKER.repeat(count).as_bytes(), MARKER, count).is_none());

    let listed = &outputs[0].stdout;
    let files = parse_files(listed).unwrap_or_default();
    if !files.is_empty() {
        assert!(parse_files(&listed[..listed.len() - 1]).is_err());
        assert!(parse_files(&[listed, &b"grown"[..]].concat()).is_err());
    }
    let outputs = commands.into_iter().zip(outputs.into_iter().skip(1)).collect();
    let seen = Observation { files, outputs, ..Observation::default() };

    let mut etcd = Etcd::default();
    etcd.learn("cp1", Ok(seen.clone()));
    for member in &etcd.members {
        assert!(!etcd.can_remove(member) || etcd.leader.is_some(), "{}", etcd.describe());
    }

    let Ok(facts) = Facts::parse(seen, false) else { return };
    for (interface, range) in &facts.addresses {
        assert!(facts.interface_at(range.addr()).is_some(), "{interface}");
    }
    assert!(facts.distribution().iter().all(|name| !name.is_empty()));
    assert!(facts.default_interface().is_none_or(|name| !name.is_empty()));
}
