//! The kubeconfigs that were handed out: a ConfigMap with one entry for each certificate, under its serial number.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use x509_parser::x509::AttributeTypeAndValue;

use crate::crypto;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::facts::Machine;
use crate::facts::key_pair::blocks;
use crate::facts::kubeconfig::Kubeconfig;
use crate::shell::Script;
use crate::text::unix_time;
use crate::transport::Session;

const NAME: &str = "kprov-kubeconfigs";
const FORMAT: u64 = 1;
const SECONDS: u64 = 15;

#[derive(Debug, Serialize, Deserialize)]
pub struct Issued {
    format: u64,
    pub user: String,
    pub groups: BTreeSet<String>,
    pub serial: String,
    pub handed_out: String,
    pub expires: String,
    /// The hash of its CA's public key, as `kubeadm join` takes it.
    pub ca: String,
}

pub(super) fn time(seconds: i64) -> String {
    // humantime stops at the year 9999.
    let since = Duration::from_secs(seconds.clamp(0, 253_402_300_799).unsigned_abs());
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since).to_string()
}

/// When the last certificate of a bundle expires.
pub(super) fn last_end(bundle: &[u8]) -> Option<i64> {
    blocks(bundle)
        .iter()
        .filter_map(|block| Some(block.parse_x509().ok()?.validity().not_after.timestamp()))
        .max()
}

impl Issued {
    /// Of a kubeconfig with one cluster and one user.
    pub fn of(config: &Value, now: i64) -> Result<Self> {
        let Kubeconfig { cluster, user } = Kubeconfig::of(config);
        let own = blocks(&user.and_then(|user| user.client_certificate_data).unwrap_or_default());
        let own = own.first().and_then(|block| block.parse_x509().ok());
        let own = own.ok_or_else(|| Diagnostic::new("the kubeconfig holds no client certificate"))?;
        let trusted = blocks(&cluster.certificate_authority_data.unwrap_or_default());
        let mut trusted = trusted.iter().filter_map(|block| block.parse_x509().ok());
        let ca = trusted.find(|ca| own.verify_signature(Some(ca.public_key())).is_ok());
        let ca = ca
            .ok_or_else(|| Diagnostic::new("the kubeconfig's certificate is not of the CA that it trusts"))?;
        let text = |name: &AttributeTypeAndValue| name.as_str().ok().map(String::from);
        Ok(Self {
            format: FORMAT,
            user: own.subject().iter_common_name().find_map(text).unwrap_or_default(),
            groups: own.subject().iter_organization().filter_map(text).collect(),
            serial: hex::encode(own.raw_serial()),
            handed_out: time(now),
            expires: time(own.validity().not_after.timestamp()),
            ca: format!("sha256:{}", crypto::sha256(ca.public_key().raw)),
        })
    }
}

pub struct Record {
    entries: BTreeMap<String, String>,
    /// By the control plane's clock.
    now: i64,
}

impl Record {
    pub async fn read(session: &Session<'_>, machine: Machine<'_>) -> Result<Self> {
        let get = Script::new("kube get --ignore-not-found -o 'jsonpath={.data}' configmap").arg(NAME);
        let output = session.run(machine.kubectl().then(get).with("seconds", SECONDS)).await?;
        let printed = output.or_fail("the API does not give the record of kubeconfigs")?.text();
        let entries = match printed.trim() {
            "" => BTreeMap::new(),
            data => serde_json::from_str(data).context(format!("cannot read the ConfigMap {NAME}"))?,
        };
        Ok(Self { entries, now: machine.facts.time })
    }

    fn parse(key: &str, text: &str) -> Result<Issued> {
        let damaged = format!("the entry {key} of the ConfigMap kube-system/{NAME} is damaged");
        let entry: Value = serde_json::from_str(text).context(&damaged)?;
        if entry["format"].as_u64() > Some(FORMAT) {
            return Err(Diagnostic::new("a newer kprov has recorded a kubeconfig").hint("upgrade kprov"));
        }
        serde_json::from_value(entry).context(damaged)
    }

    fn has_expired(&self, issued: &Issued) -> bool {
        unix_time(&issued.expires).is_some_and(|end| end < self.now)
    }

    /// Those that have not expired, the first to do so first.
    pub fn valid(&self) -> Result<Vec<Issued>> {
        let mut all =
            self.entries.iter().map(|(key, text)| Self::parse(key, text)).collect::<Result<Vec<_>>>()?;
        all.retain(|issued| !self.has_expired(issued));
        all.sort_by(|one, other| one.expires.cmp(&other.expires));
        Ok(all)
    }

    /// Drops what has expired, and leaves what it cannot read.
    fn patch(&self, new: &Issued) -> Value {
        let is_over =
            |(key, text): &(&String, &String)| Self::parse(key, text).is_ok_and(|old| self.has_expired(&old));
        let mut data: BTreeMap<&str, Option<String>> =
            self.entries.iter().filter(is_over).map(|(key, _)| (key.as_str(), None)).collect();
        data.insert(&new.serial, Some(json!(new).to_string()));
        json!({"data": data})
    }

    pub async fn add(&self, session: &Session<'_>, machine: Machine<'_>, new: &Issued) -> Result<()> {
        let add =
            sh!("add_record").with("name", NAME).with("patch", self.patch(new)).with("seconds", SECONDS);
        session.run(machine.kubectl().then(add)).await?.or_fail("cannot record the kubeconfig").map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(format: u64, serial: &str, end: i64) -> (String, String) {
        let entry = json!({"format": format, "user": "ada", "groups": [], "serial": serial,
            "handed_out": time(0), "expires": time(end), "ca": "sha256:00"});
        (serial.into(), entry.to_string())
    }

    #[test]
    fn an_expired_entry_is_not_listed_and_goes_with_the_next_that_is_added() {
        let record = Record { entries: [entry(1, "0a", 99), entry(1, "0b", 101)].into(), now: 100 };
        let (key, text) = entry(1, "0c", 200);

        assert_eq!(Vec::from_iter(record.valid().unwrap().into_iter().map(|one| one.serial)), ["0b"]);
        assert_eq!(
            record.patch(&Record::parse(&key, &text).unwrap()),
            json!({"data": {"0a": null, "0c": text}})
        );
    }

    #[test]
    fn an_entry_of_a_newer_format_fails_the_list_and_is_never_dropped() {
        let record = Record { entries: [entry(2, "0a", 99)].into(), now: 100 };
        let (key, text) = entry(1, "0c", 200);

        assert!(record.valid().unwrap_err().message.contains("newer kprov"));
        assert_eq!(record.patch(&Record::parse(&key, &text).unwrap()), json!({"data": {"0c": text}}));
    }
}
