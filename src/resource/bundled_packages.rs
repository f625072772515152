//! The distribution's packages on a host with no network: those that the operator put in the bundle.

use super::payload::{Part, Payload};
use super::{Action, Step};
use crate::diagnostic::{Diagnostic, Result};
use crate::facts::Machine;
use crate::facts::bundle::Bundle;
use crate::inventory::host::Architecture;

/// `NAME_VERSION_ARCH.deb` or `NAME-VERSION-RELEASE.ARCH.rpm`.
fn package_in<'a>(file: &'a str, kind: &str, architecture: Architecture) -> Option<&'a str> {
    let rpm_architecture = if architecture == Architecture::Amd64 { "x86_64" } else { "aarch64" };
    let (rest, own) = file.strip_suffix(kind)?.rsplit_once(if kind == ".deb" { '_' } else { '.' })?;
    let name = if kind == ".deb" { rest.split('_').next() } else { rest.rsplitn(3, '-').nth(2) };
    name.filter(|_| ["all", "noarch", architecture.name(), rpm_architecture].contains(&own))
}

/// `kind` is the suffix of the host's package files.
pub fn install(
    machine: Machine,
    kind: &str,
    bundle: &Bundle,
    missing: impl Iterator<Item = String>,
) -> Result<Step> {
    let files = bundle.index.packages.iter();
    let supplied: Vec<_> = files
        .filter_map(|(file, sum)| Some((package_in(file, kind, machine.architecture())?, sum)))
        .collect();
    let lacking: Vec<String> = missing.filter(|name| supplied.iter().all(|(one, _)| one != name)).collect();
    if !lacking.is_empty() {
        return Err(Diagnostic::new(format!(
            "the host lacks {}, and so does the bundle",
            lacking.join(", ")
        ))
        .hint(format!(
            "install that, or give `kprov bundle --packages` its {kind} files and those they depend on"
        )));
    }
    let mut payload = Payload { name: bundle.path.display().to_string(), ..Payload::default() };
    for blob in supplied.iter().filter_map(|(_, sum)| bundle.blob(sum)) {
        payload.add_to_tar(&format!("{}{kind}", blob.sha256), Part::File(blob.stretch))?;
    }
    Ok(Action::Feed { payload, script: sh!("install_bundled_packages").with("kind", kind) }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_package_and_architecture() {
        let name = |file, kind| package_in(file, kind, Architecture::Arm64);

        assert_eq!(name("conntrack_1%3a1.4.8-2_arm64.deb", ".deb"), Some("conntrack"));
        assert_eq!(name("conntrack_1.4.8-2_amd64.deb", ".deb"), None);
        assert_eq!(name("conntrack-tools-1.4.7-2.el9.aarch64.rpm", ".rpm"), Some("conntrack-tools"));
    }
}
