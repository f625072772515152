//! A CA's certificate, signed by another CA. Neither kubeadm nor a library here signs an existing certificate.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, RsaKeyPair};
use der::asn1::{Any, BitString, ObjectIdentifier, OctetString, Uint};
use der::{Decode, Encode, Tag, TagNumber};
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::ParsedExtension;

use crate::crypto;
use crate::facts::key_pair::{private_key_in, to_pem};
use crate::facts::rotation::KeyPair;

const RSA_SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.11");
const ECDSA_SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.2");
const ECDSA_SHA384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.3");
const AUTHORITY_KEY_ID: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.35");

enum Signer {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair, ObjectIdentifier),
}

fn any(value: &impl Encode) -> Option<Any> {
    Any::from_der(&value.to_der().ok()?).ok()
}

impl Signer {
    fn of(key: &str) -> Option<Self> {
        let der = private_key_in(key.as_bytes())?;
        let curves = [
            (&signature::ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_SHA256),
            (&signature::ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_SHA384),
        ];
        let on_curve =
            |(curve, id)| Some(Self::Ecdsa(EcdsaKeyPair::from_private_key_der(curve, &der).ok()?, id));
        let rsa = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der));
        rsa.ok().map(Self::Rsa).or_else(|| curves.into_iter().find_map(on_curve))
    }

    fn algorithm(&self) -> Option<Any> {
        any(&match self {
            Self::Rsa(_) => vec![any(&RSA_SHA256)?, Any::null()],
            Self::Ecdsa(_, id) => vec![any(id)?],
        })
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let random = SystemRandom::new();
        match self {
            Self::Ecdsa(key, _) => Some(key.sign(&random, message).ok()?.as_ref().into()),
            Self::Rsa(key) => {
                let mut signed = vec![0; key.public_modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signed).ok().map(|()| signed)
            }
        }
    }
}

/// Two CAs of kubeadm's have one name, so only this tells the result from a self-signed certificate.
fn authority_key_id(id: &[u8]) -> Option<Any> {
    let id = Any::new(Tag::ContextSpecific { constructed: false, number: TagNumber(0) }, id).ok()?;
    any(&vec![any(&AUTHORITY_KEY_ID)?, any(&OctetString::new(vec![id].to_der().ok()?).ok()?)?])
}

/// `None` if `issuer` may sign no CA, or has a key of another kind than kubeadm makes.
pub fn cross_sign(certificate: &str, issuer: &KeyPair) -> Option<String> {
    let [subject, authority] =
        [certificate, &issuer.certificate].map(|pem| parse_x509_pem(pem.as_bytes()).ok());
    let ((_, subject), (_, authority)) = (subject?, authority?);
    let (subject, authority) = (subject.parse_x509().ok()?, authority.parse_x509().ok()?);
    if authority.basic_constraints().ok()??.value.path_len_constraint == Some(0) {
        return None;
    }
    let key_id = authority.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0),
        _ => None,
    });
    let signer = Signer::of(&issuer.key)?;

    let mut fields = Vec::<Any>::from_der(subject.tbs_certificate.as_ref()).ok()?;
    let [_version, serial, algorithm, name, .., extensions] = &mut fields[..] else { return None };
    *serial = any(&Uint::new(&crypto::random_bytes::<16>().ok()?).ok()?)?;
    *algorithm = signer.algorithm()?;
    *name = Any::from_der(authority.subject().as_raw()).ok()?;
    let (mut kept, replaced) =
        (Vec::<Any>::from_der(extensions.value()).ok()?, AUTHORITY_KEY_ID.to_der().ok()?);
    kept.retain(|extension| !extension.value().starts_with(&replaced));
    kept.extend(key_id.and_then(authority_key_id));
    let tag = Tag::ContextSpecific { constructed: true, number: TagNumber(3) };
    *extensions = Any::new(tag, kept.to_der().ok()?).ok()?;

    let signed = BitString::from_bytes(&signer.sign(&fields.to_der().ok()?)?).ok()?;
    to_pem(&vec![any(&fields)?, signer.algorithm()?, any(&signed)?].to_der().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether openssl, trusting only the old CA, accepts a certificate of the new one. Both CAs have one name.
    fn is_accepted(old_key: &str, constraints: &str) -> Option<bool> {
        let folder = tempfile::tempdir().unwrap();
        let run = |script: &str| {
            std::process::Command::new("sh")
                .args(["-ec", script])
                .current_dir(&folder)
                .output()
                .unwrap()
                .status
        };
        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        let made = run(&format!(
            "openssl {old_key} >old.key
            openssl req -x509 -subj /CN=kubernetes -key old.key -out old.crt -addext basicConstraints={constraints}
            new() {{ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key \"$@\"; }}
            new -subj /CN=kubernetes -out new.crt; mv key new.key
            new -subj /CN=server -out server.crt -CA new.crt -CAkey new.key
            ! openssl verify -CAfile old.crt server.crt"
        ));
        assert!(made.success());
        let cross =
            cross_sign(&read("new.crt"), &KeyPair { certificate: read("old.crt"), key: read("old.key") })?;
        std::fs::write(folder.path().join("cross.crt"), cross).unwrap();
        Some(run("openssl verify -CAfile old.crt -untrusted cross.crt server.crt").success())
    }

    #[test]
    fn a_client_that_trusts_only_the_old_ca_accepts_the_new_ones_certificates() {
        for key in [
            "genrsa -traditional 2048",
            "ecparam -genkey -name prime256v1",
            "ecparam -genkey -name secp384r1",
        ] {
            assert_eq!(is_accepted(key, "CA:true"), Some(true), "{key}");
        }
    }

    #[test]
    fn a_ca_that_may_sign_no_ca_does_not() {
        assert_eq!(is_accepted("ecparam -genkey -name prime256v1", "CA:true,pathlen:0"), None);
    }
}
