//! The kinds of resource that a task can declare, and the resource that each is on a given host.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Deserialize;

use super::optional::Service;
use super::units;
use crate::diagnostic::Result;
use crate::facts::Membership;
use crate::facts::survey::Site;
use crate::inventory::host::ContainerRuntime;
use crate::inventory::network::Plugin;
use crate::kubeadm::encryption::Encryption;
use crate::kubeadm::etcd::{dedicated, service};
use crate::kubeadm::phases::AddOn;
use crate::kubeadm::tasks::certificate_folder::CertificateFolder;
use crate::kubeadm::tasks::control_plane::{ControlPlane, Round};
use crate::kubeadm::tasks::{add_on, enrol, finish, kubelet, rewrite_secrets, stored};
use crate::kubeadm::tasks::{maintenance, upgrade};
use crate::kubeadm::{self, config};
use crate::resource::release::{Program, Release};
use crate::resource::{
    Resource, bridge, containerd, dns, host_names, images, kernel, node, packages, runtime_classes,
    serving_certificate, swap,
};
use crate::resource::{crio, loopback};
use crate::resource::{firewall, kube_vip, selinux, time};

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Declared {
    Packages {
        programs: Vec<packages::Program>,
    },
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
    Dns,
    Firewall,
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
    Nginx,
    KubeletOnLoopback,
    Adopted,
    ImageArchives,
    BundledImages,
    ImagePulls,
    ClusterDns,
    #[serde(skip)]
    ClusterAddOn(super::add_ons::AddOnTask),
    KubeletService,
    Kubelet,
    ControlPlane {
        round: Round,
    },
    RewriteSecrets,
    StoredConfig,
    Enrol,
    Bridge,
    Routes,
    NodeMarks,
    ServingCertificate,
    AddOn {
        name: AddOn,
    },
    RuntimeClasses,
    Optional {
        name: Service,
    },
    KubeVip,
    StandaloneKubelet,
    EtcdMember,
    UpgradeBackup,
    Drain,
    KubeadmUpgrade,
    Uncordon,
    Finish,
    #[serde(skip)]
    Own(super::own::Own),
    /// For these hosts.
    #[serde(skip)]
    EndOfTurn(Rc<BTreeSet<String>>),
}

fn boxed<'a>(resource: impl Resource + 'a) -> Box<dyn Resource + 'a> {
    Box::new(resource)
}

impl Declared {
    /// `None` where the host's settings or facts leave nothing to look at.
    pub fn on<'a>(
        &'a self,
        site: Site<'a>,
        encryption: &'a Encryption,
    ) -> Result<Option<Box<dyn Resource + 'a>>> {
        let has_crio = site.host.runtime == ContainerRuntime::CriO;
        let has_bridge = site.inventory.network.plugin == Plugin::Bridge;
        Ok(match self {
            Self::Packages { programs } => Some(boxed(packages::Packages::new(site, programs))),
            Self::Swap => Some(boxed(swap::Swap(site))),
            Self::Modules { names } => Some(boxed(kernel::Modules::new(site, names))),
            Self::Sysctls { values } => Some(boxed(kernel::Sysctls::new(site, values))),
            Self::HostNames { joined } => Some(boxed(host_names::HostNames { site, has_joined: *joined })),
            Self::Dns => Some(boxed(dns::Resolver::new(site))),
            Self::Firewall => firewall::Firewall::new(site).map(boxed),
            Self::Selinux => selinux::Selinux::new(site).map(boxed),
            Self::TimeDaemon => {
                (site.host.time.sync && !site.survey.is_offline).then(|| boxed(time::TimeDaemon(site)))
            }
            Self::Time => (!site.survey.is_offline).then(|| boxed(time::Time(site))),
            Self::Release { program } => Release::new(site, *program).map(boxed),
            Self::Containerd | Self::Crio | Self::ImageArchives | Self::BundledImages | Self::ImagePulls
                if site.runtime().is_none() =>
            {
                None
            }
            Self::Containerd if has_crio => None,
            Self::Containerd => {
                let (unit, sandbox) =
                    (units::service(site, Program::Containerd)?, kubeadm::images::sandbox(site)?);
                Some(boxed(containerd::Containerd { site, unit, sandbox }))
            }
            Self::Crio if has_crio => {
                let (unit, sandbox) = (units::service(site, Program::Crio)?, kubeadm::images::sandbox(site)?);
                Some(boxed(crio::Crio { site, unit, sandbox }))
            }
            Self::EtcdService if site.holds_etcd() && site.inventory.cluster.etcd.is_service() => {
                Some(boxed(service::Service { site, unit: units::service(site, Program::Etcd)? }))
            }
            Self::Crio | Self::EtcdService => None,
            Self::StandaloneKubelet | Self::EtcdMember if !site.runs_etcd_pod() => None,
            Self::ControlPlane { .. } if site.runtime().is_none() => None,
            Self::CertificateFolder => CertificateFolder::new(site.inventory)?.map(boxed),
            Self::Nginx => site.facts.has("nginx-proxy").then(|| boxed(loopback::Nginx(site))),
            Self::KubeletOnLoopback => {
                site.inventory.cluster.uses_loopback().then(|| boxed(loopback::KubeletOnLoopback(site)))
            }
            Self::Adopted => {
                site.facts.seen.has(crate::facts::paths::ADOPTING).then(|| boxed(finish::Adopted))
            }
            Self::ImageArchives => {
                (!site.host.images.archives.is_empty()).then(|| boxed(images::Archives(site)))
            }
            Self::BundledImages => site.survey.bundle.as_ref().map(|bundle| {
                let is_needed =
                    |name: &&str| kubeadm::images::is_needed_on(site, name, &bundle.index.kubeadm_images);
                let names = bundle.index.images.keys().map(String::as_str).filter(is_needed).collect();
                boxed(crate::resource::bundled_images::BundledImages { site, bundle, names })
            }),
            Self::ClusterDns => Some(boxed(kubeadm::tasks::cluster_dns::ClusterDns(site))),
            Self::ClusterAddOn(task) => Some(task.on(site)?),
            Self::ImagePulls => Some(boxed(kubeadm::images::pulls(site)?)),
            Self::KubeletService => Some(boxed(kubelet::Service(units::kubelet(site)?))),
            Self::Kubelet => Some(boxed(kubelet::Kubelet { site, unit: units::kubelet(site)? })),
            Self::ControlPlane { round } => ControlPlane::new(site, encryption, *round)?.map(boxed),
            Self::RewriteSecrets => rewrite_secrets::RewriteSecrets::new(site, encryption).map(boxed),
            Self::StoredConfig => Some(boxed(stored::StoredConfig { site, encryption })),
            Self::Enrol => Some(boxed(enrol::Enrol { site, encryption })),
            Self::Bridge => has_bridge.then(|| boxed(bridge::Bridge(site))),
            Self::Routes if has_bridge => Some(boxed(bridge::Routes { site, unit: units::network()? })),
            Self::Routes => None,
            Self::NodeMarks => Some(boxed(node::NodeMarks(site))),
            Self::ServingCertificate => {
                let settings = config::kubelet::of(site.inventory, site.host, None)?.document;
                (settings["serverTLSBootstrap"] == true)
                    .then(|| boxed(serving_certificate::ServingCertificate(site)))
            }
            Self::AddOn { name } => Some(boxed(add_on::AddOnState { site, add_on: *name })),
            Self::RuntimeClasses => Some(boxed(runtime_classes::RuntimeClasses(site))),
            Self::Optional { name } => Some(boxed(name.on(site)?)),
            Self::KubeVip => Some(boxed(kube_vip::KubeVip(site))),
            Self::StandaloneKubelet => {
                Some(boxed(dedicated::StandaloneKubelet { site, unit: units::kubelet(site)? }))
            }
            Self::EtcdMember => Some(boxed(dedicated::NewMember { site, encryption })),
            Self::UpgradeBackup => upgrade::Backup::new(site).map(boxed),
            Self::Drain => Some(boxed(upgrade::Drain(site, crate::facts::paths::TURN))),
            Self::KubeadmUpgrade => {
                kubeadm::version::is_behind(site).then(|| boxed(upgrade::KubeadmUpgrade(site)))
            }
            Self::Uncordon => Some(boxed(upgrade::Uncordon(site))),
            Self::Own(own) => own.on(site)?,
            Self::EndOfTurn(wave) => {
                Some(boxed(maintenance::EndOfTurn(wave.contains(site.name()).then_some(site))))
            }
            Self::Finish => (site.facts.membership != Membership::Member).then(|| boxed(finish::Finish)),
        })
    }
}
