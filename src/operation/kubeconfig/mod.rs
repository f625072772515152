//! `kubeconfig`: access for an admin or a person, from the first selected control plane that can give it.
//!
//! It changes no host, so it takes no lock. It only adds to a record in the cluster.

pub mod address;
mod person;
pub mod record;

use serde_json::Value;

use self::address::Address;
pub use self::person::Person;
use self::record::{Issued, Record};
use super::Pipeline;
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::engine::fleet::observe_on;
use crate::facts::etcd_storage::DEFAULT_DATA_DIR;
use crate::facts::key_pair::blocks;
use crate::facts::kubeconfig::Cluster;
use crate::facts::{Facts, Machine, Survey, paths};
use crate::health::commands;
use crate::inventory::{Host, Inventory};
use crate::transport::Session;

const ADMIN: &str = "/etc/kubernetes/admin.conf";

/// A control plane that belongs to the cluster.
pub struct Issuer<'a> {
    host: &'a Host,
    session: Session<'a>,
    survey: Survey<'a>,
    admin: Value,
    /// An error while its API server does not answer.
    pub record: Result<Record>,
}

/// The CA in a kubeconfig's entry of a cluster, as PEM.
fn ca_of(cluster: &Value) -> Vec<u8> {
    Cluster::of(cluster).certificate_authority_data.unwrap_or_default()
}

/// The CA certificates in a kubeconfig's entry of a cluster, as DER.
pub fn trusted_by(cluster: &Value) -> Vec<Vec<u8>> {
    blocks(&ca_of(cluster)).into_iter().map(|block| block.contents).collect()
}

impl<'a> Issuer<'a> {
    /// The first whose API server answers, or else the first at all.
    pub async fn first(
        pipeline: &Pipeline<'_>,
        inventory: &'a Inventory,
        selected: &[&'a Host],
    ) -> Result<Self> {
        let mut best = Err(Diagnostic::new("--limit selects no control plane").hint("leave --limit out"));
        for host in selected.iter().filter(|host| host.is_control_plane()) {
            match Self::open(pipeline, inventory, host).await.map_err(|error| error.on(&host.name)) {
                Ok(issuer) if issuer.record.is_ok() => return Ok(issuer),
                opened => best = best.or(opened),
            }
        }
        best
    }

    async fn open(pipeline: &Pipeline<'_>, inventory: &'a Inventory, host: &'a Host) -> Result<Self> {
        let session = Session::open(&pipeline.connector, host).await?;
        let probe = Facts::probe(DEFAULT_DATA_DIR).path(ADMIN);
        let seen = observe_on(&session, &[probe]).await?.pop().unwrap_or_default();
        let admin = document::from_yaml(&seen.text(ADMIN), ADMIN)?;
        let facts = Facts::parse(seen, false)?;
        let name = &*inventory.cluster.name;
        if facts.seen.text(paths::CLUSTER_NAME).trim() != name || !admin["clusters"][0]["cluster"].is_object()
        {
            let hint = format!("run `kprov apply {}`", inventory.file());
            return Err(
                Diagnostic::new(format!("the host is not a control plane of the cluster {name}")).hint(hint)
            );
        }
        let survey = Survey::new(inventory, [(host.name.as_str(), facts)].into(), &[host])?;
        let doctor = format!("`{}` looks for the cause", commands::kprov(inventory, "doctor"));
        let record = Record::read(&session, machine_of(&survey, host)?).await;
        let record = record.map_err(|error| error.on(&host.name).or_hint(&doctor));
        Ok(Self { host, session, survey, admin, record })
    }

    /// What a kubeconfig says of the cluster: its CA, and the way to it.
    pub async fn cluster(&self, pipeline: &Pipeline<'_>, address: &Address) -> Result<Value> {
        let mut cluster = self.admin["clusters"][0]["cluster"].clone();
        let machine = machine_of(&self.survey, self.host)?;
        address.write(machine, &mut cluster);
        if !address.is_given() && self.record.is_ok() {
            let warning = address::reach(machine, &self.session, &mut cluster).await;
            warning.iter().for_each(|warning| pipeline.warn(warning));
        }
        Ok(cluster)
    }

    /// A whole kubeconfig. With no `person` it is the admin's, which is given also while it cannot be recorded.
    pub async fn hand_out(
        &self,
        pipeline: &Pipeline<'_>,
        cluster: Value,
        person: Option<&Person>,
    ) -> Result<Value> {
        let machine = machine_of(&self.survey, self.host)?;
        let ca = ca_of(&cluster);
        let mut config = match person {
            Some(person) => {
                self.record.as_ref().map_err(Diagnostic::clone)?;
                person.issue(&self.session, machine, &ca).await.map_err(|error| error.on(machine.name()))?
            }
            None => self.admin.clone(),
        };
        config["clusters"][0]["cluster"] = cluster;
        let recorded = async {
            let issued = Issued::of(&config, machine.facts.time)?;
            self.record.as_ref().map_err(Diagnostic::clone)?.add(&self.session, machine, &issued).await
        };
        match recorded.await {
            Err(error) if person.is_some() => return Err(error.on(machine.name())),
            Err(error) => pipeline.warn(
                &Diagnostic::new("`kubeconfig --list` will not show this kubeconfig")
                    .caused_by(error.in_one_line()),
            ),
            Ok(()) => {}
        }
        Ok(config)
    }
}

fn machine_of<'s>(survey: &'s Survey, host: &'s Host) -> Result<Machine<'s>> {
    survey.machine(host).ok_or_else(|| Diagnostic::new("no facts were gathered"))
}
