//! Whether each of kubeadm's certificates, keys and kubeconfigs on a host is whole and fits the others.
//!
//! The private keys are read into memory, judged and dropped. Only their public halves are kept.

use std::collections::BTreeMap;

use x509_parser::pem::Pem;

use super::certificates::KUBELET_CLIENT;
use super::key_pair::{blocks, certificates_in, public_half_of, public_key_in, public_keys_in};
use super::kubeconfig::Kubeconfig;
use super::paths;
use super::probe::Observation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ca,
    ServiceAccountKey,
    /// A certificate and its key, signed by the CA of this name.
    Leaf(&'static str),
    Kubeconfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credential {
    /// Its path below `pki/`, or a kubeconfig's name, with no suffix.
    pub name: &'static str,
    pub kind: Kind,
}

pub const CLUSTER_CA: &str = "ca";
pub const FRONT_PROXY_CA: &str = "front-proxy-ca";
pub const ETCD_CA: &str = "etcd/ca";

/// Each CA comes before what it signs.
pub const CREDENTIALS: [Credential; 15] = {
    const fn of(name: &'static str, kind: Kind) -> Credential {
        Credential { name, kind }
    }
    [
        of(CLUSTER_CA, Kind::Ca),
        of("front-proxy-ca", Kind::Ca),
        of("etcd/ca", Kind::Ca),
        of("sa", Kind::ServiceAccountKey),
        of("apiserver", Kind::Leaf(CLUSTER_CA)),
        of("apiserver-kubelet-client", Kind::Leaf(CLUSTER_CA)),
        of("front-proxy-client", Kind::Leaf("front-proxy-ca")),
        of("apiserver-etcd-client", Kind::Leaf("etcd/ca")),
        of("etcd/server", Kind::Leaf("etcd/ca")),
        of("etcd/peer", Kind::Leaf("etcd/ca")),
        of("etcd/healthcheck-client", Kind::Leaf("etcd/ca")),
        of("admin", Kind::Kubeconfig),
        of("controller-manager", Kind::Kubeconfig),
        of("scheduler", Kind::Kubeconfig),
        of("kubelet", Kind::Kubeconfig),
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    Missing,
    Damaged,
    /// Of a key: it is not the one of its certificate.
    Mismatched,
    /// It was not signed by the host's CA or, as a kubeconfig, trusts another.
    OtherIssuer,
    /// Of a CA: it did not sign most of the host's certificates, so it is the one that has changed.
    Replaced,
    /// Of a key that the control planes share. Only a comparison of hosts finds this.
    UnlikePeers,
}

#[derive(Clone, Debug, Default)]
pub struct Pki {
    /// By path, also of the files that a host of this role does not need.
    pub defects: BTreeMap<String, Defect>,
    /// The public key of each CA and service account key that has no defect, by its name.
    pub shared_keys: BTreeMap<&'static str, Vec<u8>>,
    /// The public keys in each CA's file, by its name. There are two while it is rotated, the signing one first.
    pub trusted: BTreeMap<&'static str, Vec<Vec<u8>>>,
    /// The public key of the CA that signed each whole certificate, by the credential's name.
    pub issuers: BTreeMap<&'static str, Vec<u8>>,
    /// The CA that the kubeconfigs trust, if `ca.crt` is missing or damaged.
    pub ca_of_kubeconfigs: Option<String>,
}

impl Credential {
    /// The public file first.
    pub fn files(self) -> Vec<String> {
        let pair = |public| [public, "key"].map(|end| format!("{}{}.{end}", paths::PKI, self.name)).into();
        match self.kind {
            Kind::Ca | Kind::Leaf(_) => pair("crt"),
            Kind::ServiceAccountKey => pair("pub"),
            Kind::Kubeconfig => {
                let own = (self.name == "kubelet").then(|| KUBELET_CLIENT.into());
                [format!("/etc/kubernetes/{}.conf", self.name)].into_iter().chain(own).collect()
            }
        }
    }

    pub fn issuer(self) -> Option<&'static str> {
        match self.kind {
            Kind::Leaf(ca) => Some(ca),
            Kind::Kubeconfig => Some(CLUSTER_CA),
            Kind::Ca | Kind::ServiceAccountKey => None,
        }
    }

    pub fn of_file(path: &str) -> Option<Self> {
        CREDENTIALS.into_iter().find(|credential| credential.files().iter().any(|own| own == path))
    }
}

pub fn files() -> impl Iterator<Item = String> {
    CREDENTIALS.into_iter().flat_map(Credential::files)
}

/// Whether the first certificate of `chain` leads, through the others, to one in `bundle`.
pub fn is_signed(chain: &[u8], bundle: &[u8]) -> bool {
    let (chain, bundle) = (blocks(chain), blocks(bundle));
    let signs = |issuer: &Pem, subject: &Pem| match (issuer.parse_x509(), subject.parse_x509()) {
        (Ok(issuer), Ok(subject)) => subject.verify_signature(Some(issuer.public_key())).is_ok(),
        _ => false,
    };
    let chain: Vec<&Pem> = chain.iter().filter(|block| block.label == "CERTIFICATE").collect();
    let anchored = chain.iter().position(|link| bundle.iter().any(|ca| signs(ca, link)));
    anchored.is_some_and(|last| chain[..=last].windows(2).all(|pair| signs(pair[1], pair[0])))
}

/// A public file may hold several keys, as during a rotation.
fn holds_key(public: &[u8], key: &[u8]) -> bool {
    let text = String::from_utf8_lossy(public);
    let starts = text.match_indices("-----BEGIN").map(|(start, _)| &text.as_bytes()[start..]);
    starts.filter_map(public_key_in).any(|own| own == key)
}

struct Judge<'a> {
    seen: &'a Observation,
    pki: Pki,
}

impl Judge<'_> {
    fn blame(&mut self, path: &str, defect: Defect) {
        let defect = if self.seen.bytes(path).is_empty() { Defect::Missing } else { defect };
        self.pki.defects.entry(path.into()).or_insert(defect);
    }

    /// Each is a path and its content. Returns the public key if the two are whole and fit.
    fn pair(&mut self, public: (&str, &[u8]), private: (&str, &[u8])) -> Option<Vec<u8>> {
        let (is_whole, key) = (public_key_in(public.1).is_some(), public_half_of(private.1));
        if !is_whole {
            self.blame(public.0, Defect::Damaged);
        }
        match key {
            None => self.blame(private.0, Defect::Damaged),
            Some(key) if holds_key(public.1, &key) => return Some(key),
            Some(_) if is_whole => self.blame(private.0, Defect::Mismatched),
            Some(_) => {}
        }
        None
    }

    fn trusted_by(&self, path: &str) -> Option<Vec<u8>> {
        Kubeconfig::parse(&self.seen.text(path)).cluster.certificate_authority_data
    }

    /// Returns the client certificate with its path, if it is whole. A user with a token has none.
    fn client_of(&mut self, path: &str) -> Option<(String, Vec<u8>)> {
        let Kubeconfig { cluster, user } = Kubeconfig::parse(&self.seen.text(path));
        let has_whole_ca = cluster.certificate_authority_data.is_none_or(|ca| public_key_in(&ca).is_some());
        let Some(user) = user.filter(|_| cluster.server.is_some() && has_whole_ca) else {
            self.blame(path, Defect::Damaged);
            return None;
        };
        let (path, certificate, key) = match user.client_certificate_data {
            Some(certificate) => (path, certificate, user.client_key_data.unwrap_or_default()),
            None if user.client_certificate.as_deref() == Some(KUBELET_CLIENT) => {
                let both = self.seen.bytes(KUBELET_CLIENT).to_vec();
                (KUBELET_CLIENT, both.clone(), both)
            }
            None => return None,
        };
        self.pair((path, &certificate), (path, &key)).map(|_| (path.into(), certificate))
    }

    /// Returns its certificate, if that is whole and so can be held against a CA.
    fn judge(&mut self, credential: Credential) -> Option<(String, Vec<u8>)> {
        let (files, seen) = (credential.files(), self.seen);
        if credential.kind == Kind::Kubeconfig {
            return self.client_of(&files[0]);
        }
        let certificate = seen.bytes(&files[0]);
        let key = self.pair((&files[0], certificate), (&files[1], seen.bytes(&files[1])))?;
        if credential.issuer().is_none() {
            self.pki.shared_keys.insert(credential.name, key);
        }
        Some((files[0].clone(), certificate.to_vec()))
    }

    fn judge_issued_by(&mut self, ca: Credential) {
        let path = &ca.files()[0];
        let bundle = self.seen.bytes(path);
        let issued = CREDENTIALS.into_iter().filter(|one| one.issuer() == Some(ca.name));
        let whole: Vec<_> = issued.filter_map(|one| Some((one.name, self.judge(one)?))).collect();
        let (cas, keys) = (certificates_in(bundle), public_keys_in(bundle));
        self.pki.trusted.insert(ca.name, keys.clone());
        if self.pki.defects.contains_key(path) {
            return;
        }
        let mut foreign = Vec::new();
        for (name, (path, certificate)) in &whole {
            // With a cross-signed chain both CAs vouch for it, so the certificate is first tried alone.
            let alone = certificates_in(certificate).into_iter().next().unwrap_or_default();
            let signer = |chain: &[u8]| cas.iter().find(|ca| is_signed(chain, ca.as_bytes()));
            let issuer = signer(alone.as_bytes()).or_else(|| signer(certificate));
            self.pki.issuers.extend(issuer.and_then(|ca| Some((*name, public_key_in(ca.as_bytes())?))));
            let is_trusted = |theirs: Vec<u8>| keys.iter().any(|key| holds_key(&theirs, key));
            if issuer.is_none() || path.ends_with(".conf") && !self.trusted_by(path).is_none_or(is_trusted) {
                foreign.push(path);
            }
        }
        if foreign.len() > 1 && foreign.len() * 2 > whole.len() {
            self.pki.shared_keys.remove(ca.name);
            self.blame(path, Defect::Replaced);
        } else {
            foreign.into_iter().for_each(|path| self.blame(path, Defect::OtherIssuer));
        }
    }
}

impl Pki {
    /// `seen` has `files`.
    pub fn of(seen: &Observation) -> Self {
        let mut judge = Judge { seen, pki: Self::default() };
        for shared in CREDENTIALS.into_iter().filter(|one| one.issuer().is_none()) {
            judge.judge(shared);
            judge.judge_issued_by(shared);
        }
        if matches!(judge.pki.defects.get(paths::CA), Some(Defect::Missing | Defect::Damaged)) {
            let kubeconfigs = CREDENTIALS.into_iter().filter(|one| one.kind == Kind::Kubeconfig);
            let mut trusted = kubeconfigs.filter_map(|one| judge.trusted_by(&one.files()[0]));
            judge.pki.ca_of_kubeconfigs =
                trusted.find(|ca| public_key_in(ca).is_some()).and_then(|ca| String::from_utf8(ca).ok());
        }
        judge.pki
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::probe::File;

    /// etcd's CA with three certificates, and a stranger's pair, after `edit` has run in their folder.
    fn defects_after(edit: &str) -> Vec<(String, Defect)> {
        let make = r#"new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                -subj "/CN=$1" -keyout "$1.key" -out "$1.crt" $2; }
            new ca; new stranger
            for name in server peer healthcheck-client; do new $name '-CA ca.crt -CAkey ca.key'; done"#;
        let folder = tempfile::tempdir().unwrap();
        let script = format!("{make}\n{edit}");
        let made = std::process::Command::new("sh").args(["-ec", &script]).current_dir(&folder).output();
        assert!(made.unwrap().status.success());
        let in_folder = |path: &str| path.strip_prefix("/etc/kubernetes/pki/etcd/").map(String::from);
        let read = |path: String| {
            let bytes = std::fs::read(folder.path().join(in_folder(&path)?)).ok()?.into();
            Some((path, File { mode: 0o600, bytes }))
        };
        let pki = Pki::of(&Observation { files: files().filter_map(read).collect(), ..Default::default() });
        pki.defects.into_iter().filter_map(|(path, defect)| Some((in_folder(&path)?, defect))).collect()
    }

    #[test]
    fn each_defect_is_blamed_on_the_one_file_that_has_it() {
        for (edit, file, defect) in [
            ("rm peer.crt", "peer.crt", Defect::Missing),
            (": >peer.key", "peer.key", Defect::Missing),
            ("truncate -s 200 peer.crt", "peer.crt", Defect::Damaged),
            ("truncate -s 200 ca.crt", "ca.crt", Defect::Damaged),
            ("cp stranger.key ca.key", "ca.key", Defect::Mismatched),
            ("cp stranger.key peer.key; cp stranger.crt peer.crt", "peer.crt", Defect::OtherIssuer),
            ("cp stranger.key ca.key; cp stranger.crt ca.crt", "ca.crt", Defect::Replaced),
        ] {
            assert_eq!(defects_after(edit), [(file.into(), defect)], "{edit}");
        }
    }

    #[test]
    fn a_bundle_of_cas_a_chain_and_windows_line_ends_are_no_defect() {
        let chain = "new middle '-CA ca.crt -CAkey ca.key'; new peer '-CA middle.crt -CAkey middle.key'
            cat middle.crt >>peer.crt";
        for edit in ["cat stranger.crt ca.crt >both; mv both ca.crt", chain, r"sed -i 's/$/\r/' ./*"] {
            assert_eq!(defects_after(edit), [], "{edit}");
        }
    }
}
