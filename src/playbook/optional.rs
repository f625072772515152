//! The units that a setting turns on: the ways to the API, and the timers.

use std::net::{Ipv4Addr, SocketAddr};

use serde::Deserialize;
use serde_json::json;

use super::template::{fill, template, unit_file};
use crate::diagnostic::Result;
use crate::facts::survey::Machine;
use crate::kubeadm::{renewal, tasks};
use crate::resource::OWNED_HEADER;
use crate::resource::optional::Optional;
use crate::resource::release::Program;
use crate::resource::unit::Unit;
use crate::shell::Script;

const SIGN_LOCK: &str =
    r#"echo "the renewal timer, since $(date -u +%Y-%m-%dT%H:%M:%SZ)" >/var/lib/kprov/lock"#;
const STAGGER_SECONDS: usize = 15 * 60;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OptionalUnit {
    Haproxy,
    Keepalived,
    BackupTimer,
    RenewalTimer,
}

impl OptionalUnit {
    pub fn on(self, machine: Machine) -> Result<Optional> {
        let cluster = &machine.inventory.cluster;
        match self {
            Self::Haproxy => haproxy(machine),
            Self::Keepalived => keepalived(machine),
            Self::BackupTimer => {
                let backup = cluster.etcd.backup.as_ref();
                let schedule = backup.map(|backup| backup.schedule.as_deref().unwrap_or("daily"));
                let script = backup.map(tasks::backup::scheduled).unwrap_or_default();
                timer("kprov-backup.timer", "the backup timer", schedule, None, script)
            }
            Self::RenewalTimer => {
                let calls =
                    if machine.host.is_control_plane() { "renew_files\nrestart_pods" } else { "renew_files" };
                let script = Script::new(SIGN_LOCK)
                    .then(renewal::functions(machine.inventory)?)
                    .then(Script::new(calls));
                let position =
                    machine.survey.control_planes.iter().position(|host| host.name == machine.name());
                let (schedule, delay) = (
                    cluster.certificates.renew.as_deref().filter(|_| machine.host.holds_cluster_state()),
                    position.unwrap_or(0) * STAGGER_SECONDS,
                );
                timer("kprov-renew.timer", "the certificate renewal timer", schedule, Some(delay), script)
            }
        }
    }
}

fn daemon(
    name: &'static str,
    what: &'static str,
    command: String,
    files: Vec<(String, String)>,
) -> Result<Optional> {
    let service = unit_file(
        &format!("{name}.service"),
        template!("daemon.service"),
        json!({"description": what, "command": command}),
    )?;
    let stays_up = r#"sleep 1; systemctl -q is-active "$unit"; [ "$(systemctl show -p NRestarts --value "$unit")" = 0 ] || exit 99"#;
    let health = Script::new(stays_up).with("unit", name);
    Ok(Optional {
        what,
        unit: Unit { name, files: [vec![service], files].concat(), is_private: false },
        is_wanted: false,
        health,
        follows_membership: true,
    })
}

fn haproxy(machine: Machine) -> Result<Optional> {
    // SELinux lets a confined daemon read only its own folder.
    let path =
        if machine.is_confined() { "/etc/haproxy/kprov.cfg" } else { "/etc/kubernetes/kprov/haproxy.cfg" };
    let at = |address| SocketAddr::new(address, machine.inventory.cluster.api_port());
    let servers: Vec<_> =
        machine.survey.control_plane_machines().map(|plane| (plane.name(), at(plane.address()))).collect();
    let values = json!({"listen": at(Ipv4Addr::LOCALHOST.into()), "servers": servers});
    let config = fill(path, template!("haproxy.cfg"), values)?;
    let daemon = daemon(
        "kprov-haproxy",
        "the local balancer for the API",
        format!("/usr/sbin/haproxy -db -f {path}"),
        vec![config],
    )?;
    Ok(Optional { is_wanted: machine.needs("haproxy"), ..daemon })
}

fn keepalived(machine: Machine) -> Result<Optional> {
    const CONFINED_CHECK: &str = "/usr/libexec/keepalived/kprov-check";
    let path = if machine.is_confined() {
        "/etc/keepalived/kprov.conf"
    } else {
        "/etc/kubernetes/kprov/keepalived.conf"
    };
    let check = format!(
        "{} --kubeconfig /etc/kubernetes/admin.conf --cache-dir /dev/null --server {} get --raw /readyz",
        Program::Kubectl.path(machine),
        machine.api_server()
    );
    let vip = machine.inventory.cluster.virtual_ip.as_ref();
    let peers = machine.survey.control_plane_machines().filter(|plane| plane.name() != machine.name());
    let values = json!({
        "check": if machine.is_confined() { CONFINED_CHECK } else { &check },
        "interface": machine.interface(),
        "router_id": vip.map(|vip| vip.router_id()),
        "own": machine.address(),
        "peers": peers.map(|peer| peer.address()).collect::<Vec<_>>(),
        "address": vip.map(|vip| vip.address),
    });
    let command = format!(
        "/usr/sbin/keepalived --dont-fork --vrrp --log-console --use-file {path} --pid /run/kprov-keepalived.pid --vrrp_pid /run/kprov-vrrp.pid"
    );
    let mut files = vec![fill(path, template!("keepalived.conf"), values)?];
    if machine.is_confined() {
        files.push(fill(CONFINED_CHECK, template!("keepalived-check.sh"), json!({"check": check}))?);
    }
    let daemon = daemon("kprov-keepalived", "the virtual IP", command, files)?;
    Ok(Optional { is_wanted: machine.needs("keepalived"), ..daemon })
}

/// One with a `delay` restarts things, so it also takes the host's lock.
fn timer(
    name: &'static str,
    what: &'static str,
    schedule: Option<&str>,
    delay: Option<usize>,
    script: Script,
) -> Result<Optional> {
    let stem = name.trim_end_matches(".timer");
    let path = format!("/etc/kubernetes/kprov/{stem}.sh");
    let values = json!({"description": what, "schedule": schedule, "delay": delay, "script": path});
    let files = vec![
        unit_file(name, template!("job.timer"), values.clone())?,
        unit_file(&format!("{stem}.service"), template!("job.service"), values)?,
        (path, format!("{OWNED_HEADER}{script}\n")),
    ];
    let health = Script::new("systemctl -q is-active").arg(name);
    Ok(Optional {
        what,
        unit: Unit { name, files, is_private: false },
        is_wanted: schedule.is_some(),
        health,
        follows_membership: false,
    })
}
