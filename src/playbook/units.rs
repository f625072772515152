//! The systemd units, filled in from `playbooks/templates`.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, context};

use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::survey::Site;
use crate::resource::bridge::ROUTES_SCRIPT;
use crate::resource::release::Program;
use crate::resource::unit::Unit;

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../playbooks/templates/", $name))
    };
}

fn unit_file(name: &str, template: &str, program: &str) -> Result<(String, String)> {
    // The path may be one that the host reported.
    if !program.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c)) {
        return Err(
            Diagnostic::new(format!("{program:?} cannot stand in a unit file")).hint("move the program")
        );
    }
    let mut environment = Environment::empty();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment
        .set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().context("bad syntax")?);
    let text =
        environment.render_str(template, context! { program }).context(format!("cannot render {name}"))?;
    Ok((format!("/etc/systemd/system/{name}"), text))
}

pub fn containerd(site: Site) -> Result<Unit> {
    // A containerd from a package keeps the package's unit.
    let is_packaged =
        Program::Containerd.foreign_path(site).is_some() && site.facts.has("containerd.service");
    let file =
        unit_file("containerd.service", template!("containerd.service"), &Program::Containerd.path(site))?;
    Ok(Unit { name: "containerd", files: Vec::from_iter((!is_packaged).then_some(file)) })
}

pub fn kubelet(site: Site) -> Result<Unit> {
    let program = Program::Kubelet.path(site);
    let files = vec![
        unit_file("kubelet.service", template!("kubelet.service"), &program)?,
        unit_file("kubelet.service.d/10-kubeadm.conf", template!("10-kubeadm.conf"), &program)?,
    ];
    Ok(Unit { name: "kubelet", files })
}

pub fn network() -> Result<Unit> {
    let files = vec![
        (ROUTES_SCRIPT.into(), template!("routes.sh").into()),
        unit_file("kprov-network.service", template!("kprov-network.service"), ROUTES_SCRIPT)?,
    ];
    Ok(Unit { name: "kprov-network", files })
}
