//! The kinds of resource that a task can declare, and the resource that each is on a given host.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;

use super::optional::OptionalUnit;
use super::units;
use crate::diagnostic::Result;
use crate::facts::{HostState, Machine, Probe};
use crate::inventory::host::ContainerRuntime;
use crate::inventory::network::Plugin;
use crate::kubeadm::backup::before_upgrade::{Before, UpgradeBackup};
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::etcd::{self, dedicated, service, storage};
use crate::kubeadm::phases::KubeadmAddOn;
use crate::kubeadm::tasks::certificate_folder::CertificateFolder;
use crate::kubeadm::tasks::control_plane::{ControlPlane, Round};
use crate::kubeadm::tasks::{add_on, finish, init_or_join, kubelet, rewrite_secrets, stored};
use crate::kubeadm::tasks::{maintenance, restored, turn, upgrade};
use crate::kubeadm::{self, config, pki};
use crate::resource::release::{Program, Release, Staged};
use crate::resource::{
    Resource, bridge, containerd, dns, host_names, images, kernel, node, packages, runtime_classes,
    serving_certificate, swap,
};
use crate::resource::{coexistence, crio, flannel, listed_packages, loopback};
use crate::resource::{firewall, kube_vip, selinux, time, trust_store};

type Factory = dyn for<'a> Fn(Machine<'a>) -> Result<Option<Box<dyn Resource + 'a>>>;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Declared {
    Packages {
        programs: Vec<packages::RequiredProgram>,
    },
    ListedPackages,
    Coexistence,
    Swap,
    Modules {
        names: Vec<String>,
    },
    Sysctls {
        values: BTreeMap<String, String>,
    },
    HostNames {
        #[serde(default)]
        joined: bool,
    },
    MovedHostNames,
    MoveEndpoint {
        stage: kubeadm::endpoint::Stage,
    },
    OldBalancer,
    Dns,
    Firewall,
    TrustStore,
    Selinux,
    TimeDaemon,
    Time,
    Release {
        program: Program,
    },
    Containerd,
    Crio,
    EtcdService,
    CertificateFolder,
    NewAddress,
    AnnounceAddress,
    Certificates,
    KubeletCredentials,
    Reload,
    CrossCertificate,
    EtcdRepair,
    LeaveEtcd,
    Nginx,
    KubeletOnLoopback,
    Adopted,
    ImageArchives,
    BundledImages,
    ImagePulls,
    ClusterDns,
    SpreadDns,
    #[serde(skip)]
    ClusterAddOn(super::add_ons::AddOnTask),
    KubeletService,
    Kubelet,
    ControlPlane {
        round: Round,
    },
    RewriteSecrets,
    StoredConfig,
    InitOrJoin,
    Bridge,
    WireguardKey,
    Routes,
    FlannelAddress,
    NodeMarks,
    ServingCertificate,
    AddOn {
        name: KubeadmAddOn,
    },
    RuntimeClasses,
    Optional {
        name: OptionalUnit,
    },
    KubeVip,
    StandaloneKubelet,
    EtcdMember,
    EtcdImage,
    UpgradeBackup {
        before: Before,
    },
    RestoredData,
    StaleKubelet,
    Drain,
    KubeadmUpgrade,
    Uncordon,
    Settle {
        #[serde(default)]
        ends: bool,
    },
    UpgradePreflight,
    StagedKubelet,
    EtcdPatch,
    EtcdPatchImage,
    Finish,
    #[serde(skip)]
    CustomTask(super::custom::CustomTask),
    #[serde(skip)]
    OfCommand(Box<Factory>),
    #[serde(skip)]
    EndOfTurn,
}

pub fn boxed<'a>(resource: impl Resource + 'a) -> Box<dyn Resource + 'a> {
    Box::new(resource)
}

/// Whether the member's pod gets another image, which no upgrade of its node will pull.
fn gets_etcd_image(machine: Machine) -> Result<bool> {
    let is_behind = kubeadm::version::of_cluster(machine.survey)
        .is_some_and(|running| running < machine.inventory.cluster.kubernetes);
    Ok(match machine.host.is_dedicated_etcd() {
        true => is_behind || etcd::version::changes(machine)?,
        false => !kubeadm::version::is_upgrading(machine) && etcd::version::changes(machine)?,
    })
}

impl Declared {
    /// `None` where the host's settings or facts leave nothing to look at.
    pub fn on<'a>(
        &'a self,
        machine: Machine<'a>,
        encryption: &dyn Fn() -> Result<Rc<Encryption>>,
    ) -> Result<Option<Box<dyn Resource + 'a>>> {
        let has_crio = machine.host.runtime == ContainerRuntime::CriO;
        let has_bridge = machine.inventory.network.plugin == Plugin::Bridge;
        let storage_probe =
            || if machine.facts.has_staged_backup() { storage::probe(machine) } else { Ok(Probe::default()) };
        Ok(match self {
            Self::Packages { programs } => Some(boxed(packages::Packages::new(machine, programs))),
            Self::ListedPackages => listed_packages::ListedPackages::new(machine)?.map(boxed),
            Self::Coexistence => coexistence::Coexistence::new(machine).map(boxed),
            Self::Swap => Some(boxed(swap::Swap(machine))),
            Self::Modules { names } => Some(boxed(kernel::Modules::new(machine, names))),
            Self::Sysctls { values } => Some(boxed(kernel::Sysctls::new(machine, values))),
            Self::HostNames { joined } => Some(boxed(host_names::HostNames::new(machine, *joined)?)),
            Self::MovedHostNames => {
                Some(boxed(host_names::HostNames { machine, has_joined: true, keeps_default: false }))
            }
            Self::MoveEndpoint { stage } => stage.on(machine)?,
            // Workers may need the balancer that they have until they have moved.
            Self::Optional { name: OptionalUnit::Haproxy }
                if !machine.inventory.cluster.node_balancer && machine.survey.endpoint_move()?.is_some() =>
            {
                None
            }
            Self::OldBalancer if machine.inventory.cluster.node_balancer => None,
            Self::OldBalancer => Some(boxed(OptionalUnit::Haproxy.on(machine)?)),
            Self::Dns => Some(boxed(dns::Resolver::new(machine))),
            Self::Firewall => firewall::Firewall::new(machine).map(boxed),
            Self::TrustStore => Some(boxed(trust_store::TrustStore::new(machine))),
            Self::Selinux => selinux::Selinux::new(machine).map(boxed),
            Self::TimeDaemon => (machine.host.time.sync && !machine.survey.is_offline)
                .then(|| boxed(time::TimeDaemon(machine))),
            Self::Time => (!machine.survey.is_offline).then(|| boxed(time::Time(machine))),
            // A member's program is replaced within its own restart.
            Self::Release { program: Program::Etcd }
                if machine.facts.runs_etcd_service() && etcd::version::changes(machine)? =>
            {
                None
            }
            Self::Release { program } => Release::new(machine, *program).map(boxed),
            Self::Containerd | Self::Crio | Self::ImageArchives | Self::BundledImages | Self::ImagePulls
                if machine.runtime().is_none() =>
            {
                None
            }
            Self::Containerd if has_crio => None,
            Self::Containerd => {
                let (unit, sandbox) =
                    (units::service(machine, Program::Containerd)?, kubeadm::images::sandbox(machine)?);
                Some(boxed(containerd::Containerd { machine, unit, sandbox }))
            }
            Self::Crio if has_crio => {
                let (unit, sandbox) =
                    (units::service(machine, Program::Crio)?, kubeadm::images::sandbox(machine)?);
                Some(boxed(crio::Crio { machine, unit, sandbox }))
            }
            Self::EtcdService if machine.holds_etcd() && machine.inventory.cluster.etcd.is_service() => {
                Some(boxed(service::EtcdService {
                    machine,
                    unit: units::service(machine, Program::Etcd)?,
                    patch: None,
                }))
            }
            Self::Crio | Self::EtcdService => None,
            Self::StandaloneKubelet | Self::EtcdMember if !machine.runs_etcd_pod() => None,
            Self::ControlPlane { .. } if machine.runtime().is_none() => None,
            Self::CertificateFolder => CertificateFolder::new(machine.inventory)?.map(boxed),
            Self::NewAddress => kubeadm::address::NewAddress::new(machine).map(boxed),
            Self::AnnounceAddress => kubeadm::address::announce(machine).map(boxed),
            Self::Certificates => pki::repair::Certificates::new(machine).map(boxed),
            Self::KubeletCredentials => pki::kubelet::repair(machine)?.map(boxed),
            Self::Reload => pki::reload::Reload::new(machine).map(boxed),
            Self::CrossCertificate => pki::rotating::CrossCertificate::new(machine)?.map(boxed),
            Self::EtcdRepair => etcd::repair::repair(machine)?.map(boxed),
            Self::LeaveEtcd => etcd::membership::leave(machine)?.map(boxed),
            Self::Nginx => machine.facts.has.nginx_proxy.then(|| boxed(loopback::Nginx(machine))),
            Self::KubeletOnLoopback => {
                machine.inventory.cluster.uses_loopback().then(|| boxed(loopback::KubeletOnLoopback(machine)))
            }
            Self::Adopted => machine.facts.awaits_adoption().then(|| boxed(finish::Adopted)),
            Self::ImageArchives => {
                (!machine.host.images.archives.is_empty()).then(|| boxed(images::Archives(machine)))
            }
            Self::BundledImages => machine.survey.bundle.as_ref().map(|bundle| {
                let is_needed =
                    |name: &&str| kubeadm::images::is_needed_on(machine, name, &bundle.index.kubeadm_images);
                let names = bundle.index.images.keys().map(String::as_str).filter(is_needed).collect();
                boxed(crate::resource::bundled_images::BundledImages { machine, bundle, names })
            }),
            Self::ClusterDns => Some(boxed(kubeadm::tasks::cluster_dns::ClusterDns(machine))),
            Self::SpreadDns => {
                let moves_pods = machine.survey.is_growing
                    || machine.survey.machines().any(kubeadm::version::is_upgrading);
                kubeadm::tasks::spread_dns::SpreadDns::new(machine).filter(|_| moves_pods).map(boxed)
            }
            Self::ClusterAddOn(task) => Some(task.on(machine)?),
            Self::ImagePulls => Some(boxed(kubeadm::images::pulls(machine)?)),
            Self::KubeletService => Some(boxed(kubelet::KubeletService(units::kubelet(machine)?))),
            Self::Kubelet => Some(boxed(kubelet::Kubelet { machine, unit: units::kubelet(machine)? })),
            Self::ControlPlane { round } => ControlPlane::new(machine, encryption()?, *round)?.map(boxed),
            Self::RewriteSecrets => rewrite_secrets::RewriteSecrets::new(machine, &*encryption()?).map(boxed),
            Self::StoredConfig => Some(boxed(stored::StoredConfig { machine, encryption: encryption()? })),
            Self::InitOrJoin => Some(boxed(init_or_join::InitOrJoin {
                machine,
                encryption: encryption()?,
                storage_probe: storage_probe()?,
            })),
            Self::Bridge => has_bridge.then(|| boxed(bridge::Bridge(machine))),
            Self::WireguardKey => bridge::wireguard::Key::new(machine).map(boxed),
            Self::Routes if has_bridge => Some(boxed(bridge::Routes { machine, unit: units::network()? })),
            Self::Routes => None,
            Self::FlannelAddress => flannel::FlannelAddress::new(machine).map(boxed),
            Self::NodeMarks => Some(boxed(node::NodeMarks(machine))),
            Self::ServingCertificate => {
                let settings = config::kubelet::of(machine.inventory, machine.host, None)?.document;
                (settings["serverTLSBootstrap"] == true)
                    .then(|| boxed(serving_certificate::ServingCertificate(machine)))
            }
            Self::AddOn { name } => Some(boxed(add_on::AddOnState { machine, add_on: *name })),
            Self::RuntimeClasses => Some(boxed(runtime_classes::RuntimeClasses(machine))),
            Self::Optional { name } => Some(boxed(name.on(machine)?)),
            Self::KubeVip => Some(boxed(kube_vip::KubeVip(machine))),
            Self::StandaloneKubelet => {
                Some(boxed(dedicated::StandaloneKubelet { machine, unit: units::kubelet(machine)? }))
            }
            Self::EtcdMember => Some(boxed(dedicated::NewMember {
                machine,
                encryption: encryption()?,
                storage_probe: storage_probe()?,
            })),
            Self::EtcdImage if machine.runs_etcd_pod() && gets_etcd_image(machine)? => {
                Some(boxed(kubeadm::images::pulls(machine)?))
            }
            Self::EtcdImage => None,
            Self::UpgradeBackup { before } => UpgradeBackup::new(machine, *before)?.map(boxed),
            Self::RestoredData => {
                machine.facts.has_staged_backup().then(|| boxed(restored::RestoredData(machine)))
            }
            Self::StaleKubelet => {
                let note = crate::facts::paths::pending(restored::STALE_KUBELET);
                machine.facts.seen.has(&note).then(|| boxed(restored::StaleKubelet(machine)))
            }
            Self::OfCommand(resource) => resource(machine)?,
            Self::Drain => Some(boxed(turn::Drain(machine, turn::Purpose::Upgrade))),
            Self::KubeadmUpgrade => {
                kubeadm::version::needs_kubeadm(machine).then(|| boxed(upgrade::KubeadmUpgrade(machine)))
            }
            Self::Uncordon => Some(boxed(turn::Uncordon(machine))),
            Self::Settle { ends: false } if machine.host.hooks.after_uncordon.is_empty() => None,
            Self::Settle { ends } => Some(boxed(turn::Settle { machine, ends: *ends })),
            Self::UpgradePreflight => upgrade::preflight(machine).map(boxed),
            Self::StagedKubelet => {
                Release::new(machine, Program::Kubelet).map(|release| boxed(Staged(release)))
            }
            Self::EtcdPatch => match etcd::version::patch_first(machine)? {
                patch @ Some(_) if machine.facts.runs_etcd_service() => Some(boxed(service::EtcdService {
                    machine,
                    unit: units::service(machine, Program::Etcd)?,
                    patch,
                })),
                _ => etcd::patch::PodPatch::new(machine)?.map(boxed),
            },
            Self::EtcdPatchImage => {
                etcd::patch::PodPatch::new(machine)?.map(|pod| pod.pull()).transpose()?.map(boxed)
            }
            Self::CustomTask(own) => own.on(machine)?,
            Self::EndOfTurn => Some(boxed(maintenance::EndOfTurn(machine))),
            Self::Finish => {
                (machine.facts.state != HostState::Member).then(|| boxed(finish::Finish(machine)))
            }
        })
    }
}
