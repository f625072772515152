//! The units that a setting turns on: the ways to the API, and the timers.

use std::net::{Ipv4Addr, SocketAddr};

use serde::Deserialize;
use serde_json::json;

use super::template::{fill, template, unit_file};
use crate::diagnostic::Result;
use crate::facts::paths;
use crate::facts::survey::Site;
use crate::kubeadm::{etcd, renewal};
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
pub enum Service {
    Haproxy,
    Keepalived,
    BackupTimer,
    RenewalTimer,
}

impl Service {
    pub fn on(self, site: Site) -> Result<Optional> {
        let cluster = &site.inventory.cluster;
        match self {
            Self::Haproxy => haproxy(site),
            Self::Keepalived => keepalived(site),
            Self::BackupTimer => {
                let backup = cluster.etcd.backup.as_ref();
                let keep = Script::new("keep_backups")
                    .arg(paths::BACKUPS)
                    .arg(backup.map_or(0, |backup| backup.keep()));
                let schedule = backup.map(|backup| backup.schedule.as_deref().unwrap_or("daily"));
                timer(
                    "kprov-backup.timer",
                    "the backup timer",
                    schedule,
                    None,
                    etcd::backup_functions().then(keep),
                )
            }
            Self::RenewalTimer => {
                let calls = if site.host.is_etcd() { "renew_files" } else { "renew_files\nrestart_pods" };
                let script =
                    Script::new(SIGN_LOCK).then(renewal::functions(site.inventory)?).then(Script::new(calls));
                let position = site.survey.control_planes.iter().position(|host| host.name == site.name());
                let (schedule, delay) =
                    (cluster.certificates.renew.as_deref(), position.unwrap_or(0) * STAGGER_SECONDS);
                timer("kprov-renew.timer", "the certificate renewal timer", schedule, Some(delay), script)
            }
        }
    }
}

fn daemon(
    name: &'static str,
    what: &'static str,
    command: String,
    config: (String, String),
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
        unit: Unit { name, files: vec![service, config] },
        is_wanted: false,
        health,
        follows_membership: true,
    })
}

fn haproxy(site: Site) -> Result<Optional> {
    const CONFIG: &str = "/etc/kubernetes/kprov/haproxy.cfg";
    let at = |address| SocketAddr::new(address, site.inventory.cluster.api_port());
    let servers: Vec<_> =
        site.survey.control_plane_sites().map(|plane| (plane.name(), at(plane.address()))).collect();
    let values = json!({"listen": at(Ipv4Addr::LOCALHOST.into()), "servers": servers});
    let config = fill(CONFIG, template!("haproxy.cfg"), values)?;
    let daemon = daemon(
        "kprov-haproxy",
        "the local balancer for the API",
        format!("/usr/sbin/haproxy -db -f {CONFIG}"),
        config,
    )?;
    Ok(Optional { is_wanted: site.needs("haproxy"), ..daemon })
}

fn keepalived(site: Site) -> Result<Optional> {
    const CONFIG: &str = "/etc/kubernetes/kprov/keepalived.conf";
    let vip = site.inventory.cluster.virtual_ip.as_ref();
    let peers = site.survey.control_plane_sites().filter(|plane| plane.name() != site.name());
    let values = json!({
        "kubectl": Program::Kubectl.path(site),
        "api": site.api_server(),
        "interface": site.interface(),
        "router_id": vip.map(|vip| vip.router_id()),
        "own": site.address(),
        "peers": peers.map(|peer| peer.address()).collect::<Vec<_>>(),
        "address": vip.map(|vip| vip.address),
    });
    let command = format!(
        "/usr/sbin/keepalived --dont-fork --vrrp --log-console --use-file {CONFIG} --pid /run/kprov-keepalived.pid --vrrp_pid /run/kprov-vrrp.pid"
    );
    let daemon = daemon(
        "kprov-keepalived",
        "the virtual IP",
        command,
        fill(CONFIG, template!("keepalived.conf"), values)?,
    )?;
    Ok(Optional { is_wanted: site.needs("keepalived"), ..daemon })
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
        unit: Unit { name, files },
        is_wanted: schedule.is_some(),
        health,
        follows_membership: false,
    })
}
