//! Diffs without secrets: the exact one, and the one that a person needs.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::{Captures, Regex};
use serde_json::Value;
use similar::TextDiff;
use x509_parser::pem::Pem;

use crate::facts::key_pair;
use crate::text::joined;
use crate::{crypto, document, secret};

/// Enough of a SHA-256 to tell certificates apart, in a line of 80 columns.
const FINGERPRINT_DIGITS: usize = 16;

/// A certificate as PEM, or a bundle that is encoded once more, as in a kubeconfig.
static CERTIFICATE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pem = r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\r\n ]+-----END CERTIFICATE-----";
    Regex::new(&format!("{pem}|LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t[A-Za-z0-9+/=]+")).ok()
});

pub fn unified(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after).unified_diff().context_radius(2).to_string();
    diff.split_inclusive('\n').map(|line| secret::mask_settings(&secret::mask(line))).collect()
}

#[derive(Clone, Copy)]
pub enum Syntax {
    Yaml,
    Toml,
}

impl Syntax {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "yaml" | "yml" | "json" => Some(Self::Yaml),
            "toml" => Some(Self::Toml),
            _ => None,
        }
    }

    fn meaning(self, text: &str) -> Option<Value> {
        match self {
            Self::Yaml => document::from_yaml_stream(text, "").ok().map(Value::from),
            Self::Toml => toml::from_str(text).ok(),
        }
    }

    /// `before`, with the wording of `after` wherever both mean the same.
    fn reworded(self, before: &str, after: &str) -> Option<String> {
        let meaning = self.meaning(before).filter(|_| !before.is_empty() && !after.is_empty())?;
        if self.meaning(after)? == meaning {
            return Some(after.into());
        }
        let key =
            |line: &str| Some((line.len() - line.trim_start().len(), self.meaning(line.trim())?.to_string()));
        let [old, new] = [before, after].map(|text| HashSet::<&str>::from_iter(text.split_inclusive('\n')));
        let added = after.split_inclusive('\n').filter(|line| !old.contains(line));
        let added: HashMap<_, &str> = added.filter_map(|line| Some((key(line)?, line))).collect();
        let twin = |line: &str| if new.contains(line) { None } else { added.get(&key(line)?).copied() };
        let reworded: String = before.split_inclusive('\n').map(|line| twin(line).unwrap_or(line)).collect();
        // Within a text of several lines, quotes are content.
        (self.meaning(&reworded)? == meaning).then_some(reworded)
    }
}

fn describe(block: &Pem) -> Option<String> {
    let certificate = block.parse_x509().ok()?;
    let end = jiff::Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?;
    let fingerprint = crypto::sha256(&block.contents);
    let (subject, day) = (certificate.subject(), end.strftime("%F"));
    Some(format!("<{subject}, SHA-256 {fingerprint:.FINGERPRINT_DIGITS$}, expires {day}>"))
}

fn with_certificates_described(text: &str) -> String {
    let replace = |found: &Captures| {
        let unindented = || joined(found[0].lines().map(str::trim), "\n").into_bytes();
        let blocks = key_pair::blocks(&BASE64_STANDARD.decode(&found[0]).unwrap_or_else(|_| unindented()));
        let described: Option<Vec<String>> = blocks.iter().map(describe).collect();
        described.filter(|all| !all.is_empty()).map_or_else(|| found[0].to_owned(), |all| all.join(" "))
    };
    CERTIFICATE.iter().fold(text.to_owned(), |text, pattern| pattern.replace_all(&text, replace).into())
}

/// Like `unified`, with a line for each certificate. Given a syntax, it leaves out what is only written differently.
pub fn for_people(before: &str, after: &str, syntax: Option<Syntax>) -> String {
    let reworded = syntax.and_then(|syntax| syntax.reworded(before, after));
    let [before, after] = [reworded.as_deref().unwrap_or(before), after].map(with_certificates_described);
    unified(&before, &after)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(before: &str, after: &str, path: &str) -> Vec<String> {
        let diff = for_people(before, after, Syntax::of(path));
        diff.lines().filter(|line| line.starts_with(['+', '-'])).map(String::from).collect()
    }

    fn openssl(script: &str) -> String {
        let output = std::process::Command::new("sh").args(["-ec", script]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn quotes_and_the_order_of_keys_are_no_change_and_a_change_of_type_is_one() {
        let before = "probe:\n  host: 127.0.0.1\n  port: 80\nv: 1\n";
        let after = "probe:\n  host: \"127.0.0.1\"\n  port: \"80\"\nv: 1\n";

        assert_eq!(changed(before, after, "a.yaml"), ["-  port: 80", "+  port: \"80\""]);
        assert_eq!(changed(before, after, "a.txt").len(), 4);
        assert_eq!(changed(before, "v: 1\nprobe: {port: 80, host: 127.0.0.1}\n", "a.yaml"), [""; 0]);
        assert_eq!(changed("a = 'x'\nb = 1\n", "a = \"x\"\nb = 2\n", "a.toml"), ["-b = 1", "+b = 2"]);
    }

    #[test]
    fn quotes_within_a_script_are_a_change() {
        let changes = changed("run: |\n  'a b'\nv: 1\n", "run: |\n  a b\nv: 2\n", "a.yaml");

        assert!(changes.contains(&"-  'a b'".into()), "{changes:?}");
    }

    #[test]
    fn a_certificate_is_one_line_with_what_openssl_says_of_it_however_it_is_embedded() {
        let pem = openssl(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null -subj /CN=new",
        );
        let ask = |what| openssl(&format!("echo '{pem}' | openssl x509 -noout {what} | cut -d = -f 2"));
        let fingerprint = ask("-fingerprint -sha256").replace(':', "").to_lowercase();
        let line =
            format!("<CN=new, SHA-256 {fingerprint:.16}, expires {:.10}>", ask("-enddate -dateopt iso_8601"));
        let indented = format!("ca: |\n  {}\n", pem.trim().replace('\n', "\n  "));
        let encoded = format!("data: {}\n", BASE64_STANDARD.encode(pem.repeat(2)));

        assert_eq!(changed(&pem, &pem.repeat(2), "ca.crt"), [format!("+{line}")]);
        assert_eq!(changed("ca: |\n", &indented, "a.yaml"), [format!("+  {line}")]);
        assert_eq!(changed("", &encoded, "a.conf"), [format!("+data: {line} {line}")]);
    }

    #[test]
    fn a_block_that_is_no_certificate_is_shown_as_it_is() {
        let block = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

        assert_eq!(changed("", block, "ca.crt")[1], "+AAAA");
    }
}
