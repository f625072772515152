//! `requires`: the versions of kprov that may read a file.

use semver::{Version, VersionReq};

use crate::diagnostic::{Context, Diagnostic, Result};

pub fn check(requirement: &str) -> Result<()> {
    let wanted = VersionReq::parse(requirement)
        .context(format!("requires: `{requirement}` is not a range of versions"))
        .map_err(|error| error.hint("write it like \">=0.2\""))?;
    let own = Version::parse(env!("CARGO_PKG_VERSION")).context("cannot read kprov's own version")?;
    // A range never matches a pre-release, which counts here as the release that it leads to.
    if wanted.matches(&Version::new(own.major, own.minor, own.patch)) {
        return Ok(());
    }
    Err(Diagnostic::new(format!("the inventory requires kprov {wanted}, and this is {own}"))
        .hint("install a kprov of that version"))
}
