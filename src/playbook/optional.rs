//! The units that a setting turns on: the ways to the API, and the timers.

use std::net::{Ipv4Addr, SocketAddr};

use serde::Deserialize;
use serde_json::json;

use super::template::{fill, template, unit_file};
use crate::diagnostic::Result;
use crate::facts::Machine;
use crate::facts::survey::Helper;
use crate::kubeadm::{backup, renewal};
use crate::resource::OWNED_HEADER;
use crate::resource::optional::Optional;
use crate::resource::release::Program;
use crate::resource::unit::Unit;
use crate::shell::Script;

const SIGN_LOCK: &str =
    r#"echo "the renewal timer, since $(date -u +%Y-%m-%dT%H:%M:%SZ)" >/var/lib/kprov/lock"#;
/// Each control plane starts this much later than the one listed before it.
const BACKUP_STAGGER_SECONDS: usize = 2 * 60;
const RENEWAL_STAGGER_SECONDS: usize = 15 * 60;

/// What a timer runs.
struct Job<'a> {
    /// With none, the timer is not wanted.
    schedule: Option<&'a str>,
    /// In seconds.
    delay: usize,
    takes_lock: bool,
    script: Script,
}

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
        let position =
            machine.survey.control_planes.iter().position(|host| host.name == machine.name()).unwrap_or(0);
        match self {
            Self::Haproxy => haproxy(machine),
            Self::Keepalived => keepalived(machine),
            Self::BackupTimer => {
                let settings = cluster.etcd.backup.as_ref();
                let schedule = settings.map(|backup| backup.schedule.as_deref().unwrap_or("daily"));
                let script = settings.map(backup::scheduled).unwrap_or_default();
                let stagger = if schedule == Some("minutely") { 15 } else { BACKUP_STAGGER_SECONDS };
                let job = Job { schedule, delay: position * stagger, takes_lock: false, script };
                timer(machine, "kprov-backup.timer", "the backup timer", job)
            }
            Self::RenewalTimer => {
                let script = Script::new(SIGN_LOCK).then(renewal::of_timer(machine)?);
                let schedule =
                    cluster.certificates.renew.as_deref().filter(|_| machine.host.holds_cluster_state());
                let job =
                    Job { schedule, delay: position * RENEWAL_STAGGER_SECONDS, takes_lock: true, script };
                timer(machine, "kprov-renew.timer", "the certificate renewal timer", job)
            }
        }
    }
}

fn daemon(
    machine: Machine,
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
        follows_membership: !machine.survey.is_api_down(),
    })
}

fn haproxy(machine: Machine) -> Result<Optional> {
    // SELinux lets a confined daemon read only its own folder.
    let path =
        if machine.is_confined() { "/etc/haproxy/kprov.cfg" } else { "/etc/kubernetes/kprov/haproxy.cfg" };
    let at = |address| SocketAddr::new(address, machine.inventory.cluster.api_port());
    let servers: Vec<_> = machine.survey.api_servers().map(|(name, address)| (name, at(address))).collect();
    let values = json!({"listen": at(Ipv4Addr::LOCALHOST.into()), "servers": servers});
    let config = fill(path, template!("haproxy.cfg"), values)?;
    let daemon = daemon(
        machine,
        "kprov-haproxy",
        "the local balancer for the API",
        format!("/usr/sbin/haproxy -db -f {path}"),
        vec![config],
    )?;
    Ok(Optional { is_wanted: machine.needs(Helper::Haproxy), ..daemon })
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
    let peers = machine.survey.api_servers().filter(|(name, _)| *name != machine.name());
    let values = json!({
        "check": if machine.is_confined() { CONFINED_CHECK } else { &check },
        "interface": machine.interface(),
        "router_id": vip.map(|vip| vip.router_id()),
        "own": machine.address(),
        "peers": peers.map(|(_, address)| address).collect::<Vec<_>>(),
        "address": vip.map(|vip| vip.address),
    });
    let command = format!(
        "/usr/sbin/keepalived --dont-fork --vrrp --log-console --use-file {path} --pid /run/kprov-keepalived.pid --vrrp_pid /run/kprov-vrrp.pid"
    );
    let mut files = vec![fill(path, template!("keepalived.conf"), values)?];
    if machine.is_confined() {
        files.push(fill(CONFINED_CHECK, template!("keepalived-check.sh"), json!({"check": check}))?);
    }
    let daemon = daemon(machine, "kprov-keepalived", "the virtual IP", command, files)?;
    Ok(Optional { is_wanted: machine.needs(Helper::Keepalived), ..daemon })
}

fn timer(
    machine: Machine,
    name: &'static str,
    what: &'static str,
    Job { schedule, delay, takes_lock, script }: Job,
) -> Result<Optional> {
    let stem = name.trim_end_matches(".timer");
    let path = format!("/etc/kubernetes/kprov/{stem}.sh");
    let values = json!({
        "description": what, "schedule": schedule, "delay": delay, "takes_lock": takes_lock, "script": path,
        "bin_dir": machine.host.own_bin_dir(),
    });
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
