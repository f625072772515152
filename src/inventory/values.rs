//! Settings that are text with rules. One that exists has passed its check.

use std::fmt;
use std::net::IpAddr;
use std::ops::Deref;
use std::time::Duration;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::decode::invalid;

/// Declares text that must pass `$is_valid`.
macro_rules! checked_text {
    ($name:ident, $what:literal, $hint:literal, $is_valid:expr) => {
        #[derive(
            Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
        )]
        #[serde(try_from = "String")]
        #[schemars(title = $what)]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let is_valid: fn(&str) -> bool = $is_valid;
                match is_valid(&text) {
                    true => Ok(Self(text)),
                    false if text.is_empty() => Err(invalid(concat!("the ", $what, " is empty"), $hint)),
                    false => Err(invalid(format!("`{text}` is not a valid {}", $what), $hint)),
                }
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

fn made_of(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// At most 63 characters, with a letter or digit at each end.
fn is_label(text: &str, others: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    made_of(text, others) && text.len() <= 63 && text.starts_with(edge) && text.ends_with(edge)
}

fn is_domain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|label| is_label(label, "-"))
}

fn is_lowercase_domain(text: &str) -> bool {
    is_domain(text) && !text.contains(|c: char| c.is_ascii_uppercase())
}

fn is_host(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok() || is_domain(text)
}

fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    is_lowercase_domain(prefix) && is_label(name, "-_.")
}

fn is_word(text: &str, others: &str) -> bool {
    made_of(text, others) && !text.starts_with('-')
}

fn is_url(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    rest.is_some_and(|rest| !rest.starts_with('/') && made_of(rest, "-._~:/[]%+"))
}

checked_text!(Text, "value", "write one line of text", |text| {
    !text.trim().is_empty() && !text.contains(char::is_control)
});
checked_text!(
    Name,
    "name",
    "use lower-case letters, digits, `-` and `.`, as in `worker-1`",
    is_lowercase_domain
);
checked_text!(Label, "name", "use at most 63 lower-case letters, digits and `-`", |text| {
    is_lowercase_domain(text) && !text.contains('.')
});
checked_text!(VariableName, "variable name", "use letters, digits and `_`", |text| made_of(text, "_"));
checked_text!(Sha256, "checksum", "write the 64 digits that `sha256sum` prints", |text| {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
});
checked_text!(Domain, "domain", "write a DNS name such as `corp.example.com`", |text| {
    let text = text.strip_suffix('.').unwrap_or(text);
    text.len() <= 253 && text.split('.').all(|label| is_word(label, "-_") && label.len() <= 63)
});
checked_text!(
    SshHost,
    "SSH host",
    "write a host name or an IP address; the port goes in `ssh.port`",
    |text| { is_host(text) || is_word(text, "-_.") }
);
checked_text!(Server, "server", "write a host name or an IP address", is_host);
checked_text!(Port, "port", "write it as `443/tcp` or `30000-32767/udp`", |text| {
    let is_port = |port: &str| port.parse().is_ok_and(|_: u16| !port.starts_with(['0', '+']));
    let ports = text.strip_suffix("/tcp").or(text.strip_suffix("/udp")).unwrap_or_default();
    ports.split('-').all(is_port) && (is_port(ports) || PortRange::try_from(ports.to_owned()).is_ok())
});
checked_text!(San, "certificate name", "write a DNS name, `*.domain` or an IP address", |text| {
    is_host(text.strip_prefix("*.").unwrap_or(text))
});
checked_text!(
    LabelKey,
    "label key",
    "write `name` or `example.com/name`, 63 characters at most",
    is_label_key
);
checked_text!(LabelValue, "label value", "use at most 63 letters, digits, `-`, `_` and `.`", |text| {
    text.is_empty() || is_label(text, "-_.")
});
checked_text!(Image, "image name", "write it as `registry.example.com/path`, with no scheme", |text| {
    is_word(text, "-_./:@[]") && !text.contains("//") && !text.ends_with('/')
});
checked_text!(ImageTag, "image tag", "write `TAG`, or `TAG@sha256:` and 64 digits in lower case", |text| {
    let (tag, digest) = text.split_once("@sha256:").map_or((text, None), |(tag, digest)| (tag, Some(digest)));
    let is_digest =
        |digest: &str| Sha256::try_from(digest.to_owned()).is_ok() && digest == digest.to_lowercase();
    is_word(tag, "-_.") && digest.is_none_or(is_digest)
});
checked_text!(
    Directives,
    "part of a Corefile",
    "begin with a plugin's name, and close each `{` and quote",
    |text| {
        let mut code = text.lines().flat_map(|line| line.split('#').take(1));
        let depth = code.try_fold(0_usize, |depth, line| {
            let is_closed = line.matches('"').count().is_multiple_of(2);
            (depth + line.matches('{').count()).checked_sub(line.matches('}').count()).filter(|_| is_closed)
        });
        text.trim_start().starts_with(|c: char| c.is_ascii_lowercase() || c == '#')
            && depth == Some(0)
            && !text.contains(|c: char| c.is_control() && !"\n\t".contains(c))
    }
);
checked_text!(
    ImagePattern,
    "image pattern",
    "write `HOST[:PORT][/PATH]`, with `*` only in the host",
    |text| {
        let (authority, path) = text.split_once('/').unwrap_or((text, ""));
        let (host, port) = authority.split_once(':').unwrap_or((authority, "1"));
        is_word(host, "-.*") && port.parse::<u16>().is_ok() && (path.is_empty() || made_of(path, "-_./"))
    }
);
checked_text!(Word, "name", "use letters, digits, `-`, `_` and `.`", |text| is_word(text, "-_."));
checked_text!(
    FlagName,
    "argument name",
    "write it without dashes in front, as in `audit-log-maxage`",
    |text| { is_word(text, "-_.") }
);
checked_text!(ResolverOption, "resolver option", "write one option, such as `ndots:2`", |text| is_word(
    text, "-:"
));
checked_text!(SysctlKey, "kernel parameter", "write it as `net.core.somaxconn`", |text| {
    is_word(text, "-_./") && !text.contains("..") && text.contains(['.', '/'])
});
checked_text!(Registry, "registry", "write `host`, `host:port` or `_default`", |text| {
    is_word(text, "-_.:") && !text.starts_with('.')
});
checked_text!(HostPath, "path on the host", "write an absolute path to a file in a folder", |text| {
    text.starts_with('/') && text.matches('/').count() > 1 && !text.contains(char::is_control)
});
checked_text!(PortRange, "port range", "write it as `30000-32767`", |text| {
    let ports = text.split_once('-').map(|(low, high)| (low.parse::<u16>(), high.parse::<u16>()));
    matches!(ports, Some((Ok(low), Ok(high))) if 0 < low && low < high)
});
checked_text!(GoDuration, "duration", "write it with h, m or s, as in `90s` or `1h30m`", |text| {
    let known_units = text.chars().all(|c| c.is_ascii_digit() || "hms".contains(c));
    known_units && text.ends_with(['h', 'm', 's']) && humantime::parse_duration(text).is_ok()
});
checked_text!(
    Calendar,
    "schedule",
    "write a systemd calendar time, such as `daily` or `Mon *-*-01..07 03:00`",
    |text| { made_of(text, " *:,./~-_") && !text.trim().is_empty() }
);

checked_text!(AbsolutePath, "path", "write it from the root, with no `..` and no slash at its end", |text| {
    let is_name = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
    text.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
});
checked_text!(
    DataDir,
    "data directory",
    "name a folder of its own from the root, such as `/data/etcd`, with letters, digits, `-`, `_` and `.`",
    |text| {
        const SHARED: [&str; 10] = [
            "/home",
            "/media",
            "/mnt",
            "/opt",
            "/root",
            "/srv",
            "/var",
            "/var/lib",
            "/var/log",
            "/usr/local",
        ];
        const UNFIT: [&str; 9] = ["bin", "boot", "dev", "etc", "lib", "proc", "run", "sys", "tmp"];
        made_of(text, "/-_.")
            && AbsolutePath::try_from(text.to_owned()).is_ok()
            && text != "/usr"
            && !SHARED.contains(&text)
            && !UNFIT.contains(&text.split('/').nth(1).unwrap_or_default())
    }
);
checked_text!(
    BinDir,
    "folder for programs",
    "write it from the root, such as `/opt/bin`, with letters, digits, `-`, `_` and `.`",
    |text| {
        const UNFIT: [&str; 6] = ["/dev/", "/proc/", "/run/", "/sys/", "/tmp/", "/var/lib/kprov/"];
        made_of(text, "/-_.")
            && AbsolutePath::try_from(text.to_owned()).is_ok()
            && !UNFIT.iter().any(|folder| format!("{text}/").starts_with(folder))
    }
);
checked_text!(Interface, "interface name", "write it as `ip link` shows it, such as `eth1`", |text| {
    is_word(text, "-_.") && text.len() <= 15
});
checked_text!(HeaderName, "header name", "use letters, digits and `-`", |text| is_word(text, "-_"));
checked_text!(Mode, "mode", "write it in octal and in quotes, as in \"0644\"", |text| {
    (3..=4).contains(&text.len()) && text.bytes().all(|digit| (b'0'..=b'7').contains(&digit))
});
checked_text!(PackageName, "package name", "write one name, without a version", |text| {
    is_word(text, "-_.+") && !text.ends_with('-')
});
checked_text!(UnitName, "unit name", "write it as `chrony` or `fstrim.timer`", |text| is_word(
    text, "-_.@:\\"
));
checked_text!(Variable, "variable name", "use letters, digits and `_`, and no digit first", |text| {
    made_of(text, "_") && !text.starts_with(|c: char| c.is_ascii_digit())
});
checked_text!(Code, "shell code", "write at most 100,000 bytes; put more in a file", |text| {
    !text.trim().is_empty() && text.len() <= 100_000
});

impl GoDuration {
    pub fn get(&self) -> Duration {
        // Capped, so that a deadline built on it cannot overflow.
        humantime::parse_duration(self).unwrap_or_default().min(Duration::from_secs(365 * 24 * 3600))
    }
}

/// A count, or a percentage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Scalar")]
pub struct Share(String);

impl TryFrom<Scalar> for Share {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        let is_valid = match text.strip_suffix('%') {
            Some(percent) => percent.parse().is_ok_and(|percent: u8| (1..=100).contains(&percent)),
            None => text.parse().is_ok_and(|count: usize| count > 0),
        };
        let hint = "write a percentage such as \"20%\", or a count such as 2";
        if is_valid { Ok(Self(text)) } else { Err(invalid(format!("`{text}` is not a valid share"), hint)) }
    }
}

impl Share {
    pub fn of(&self, total: usize) -> usize {
        match self.0.strip_suffix('%') {
            Some(percent) => total * percent.parse().unwrap_or(0) / 100,
            None => self.0.parse().unwrap_or(1).min(total),
        }
        .max(1)
    }
}

/// Not echoed when it is refused, since a password in it is the likeliest reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "URL", description = "")]
pub struct Url(pub String);

impl TryFrom<String> for Url {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let hint = "write it as `https://host/path`, with no password or query";
        if is_url(&text) { Ok(Self(text)) } else { Err(invalid("not a valid URL", hint)) }
    }
}

/// An age public key. Not echoed when it is refused, since it may be the private one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "age recipient", description = "")]
pub struct Recipient(#[schemars(with = "String")] pub X25519);

#[expect(deprecated, reason = "the age of Debian and Ubuntu knows no post-quantum recipient")]
type X25519 = age::x25519::Recipient;

impl Recipient {
    pub fn parse(text: &str) -> crate::diagnostic::Result<Self> {
        let problem = match text.to_uppercase().contains("AGE-SECRET-KEY-") {
            true => "that is an age private key, not a recipient",
            false => "not a valid age recipient",
        };
        let hint = "write the 62 characters from `age1` on that `age-keygen -y KEY_FILE` prints";
        text.trim().parse().map(Self).map_err(|_| crate::diagnostic::Diagnostic::new(problem).hint(hint))
    }
}

impl TryFrom<String> for Recipient {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).map_err(|error| invalid(&error.message, error.hint.as_deref().unwrap_or_default()))
    }
}

impl From<Recipient> for String {
    fn from(recipient: Recipient) -> String {
        recipient.0.to_string()
    }
}

/// Text that people also write as a number or as true or false.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Scalar(pub String);

impl Scalar {
    /// systemd also ends a line at a carriage return.
    pub fn is_one_line(&self) -> bool {
        !self.0.trim().is_empty() && !self.0.contains(['\r', '\n'])
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Bool(flag) => Ok(Self(flag.to_string())),
            Value::Number(number) if number.is_i64() => Ok(Self(number.to_string())),
            _ => Err(serde::de::Error::custom(invalid("expected one value", "put it in double quotes"))),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "IP address", description = "")]
pub struct Address(pub IpAddr);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let hint = "write it as `192.0.2.11`; a name for SSH to dial goes in `ssh.host`";
        text.parse().map(Self).map_err(|_| invalid(format!("`{text}` is not an IP address"), hint))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "CIDR", description = "")]
pub struct Subnet(#[schemars(with = "String")] pub IpNet);

impl TryFrom<String> for Subnet {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<IpNet>() {
            Ok(range) if range == range.trunc() => Ok(Self(range)),
            Ok(range) => Err(invalid(
                format!("`{text}` does not start at the beginning of its CIDR"),
                format!("did you mean `{}`?", range.trunc()),
            )),
            Err(_) => Err(invalid(format!("`{text}` is not a CIDR"), "write it as `10.244.0.0/16`")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "version", description = "")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let parts = text.strip_prefix('v').unwrap_or(text).split('.').map(|part| part.parse().ok());
        match parts.collect::<Option<Vec<u32>>>()?[..] {
            [major, minor, patch] => Some(Self { major, minor, patch }),
            _ => None,
        }
    }

    /// The first version in what a program prints of itself, such as `containerd v1.7.24~ds1`.
    pub fn find_in(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(Self::parse)
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let refusal =
            || invalid(format!("`{text}` is not a version"), "write all three numbers, as in \"1.34.3\"");
        Self::parse(&text).ok_or_else(refusal)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> String {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "endpoint", description = "")]
pub struct Endpoint {
    pub host: String,
    pub port: Option<u16>,
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !is_host(&text) && !text.ends_with(']') => (host, Some(port)),
            _ => (text.as_str(), None),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        match port.map(str::parse).transpose() {
            Ok(port) if is_host(host) && port != Some(0) => Ok(Self { host: host.to_lowercase(), port }),
            _ => Err(invalid(
                format!("`{text}` is not an endpoint"),
                "write `api.example.com:6443`, with no scheme",
            )),
        }
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> String {
        endpoint.to_string()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.host.contains(':'), self.port) {
            (true, Some(port)) => write!(f, "[{}]:{port}", self.host),
            (false, Some(port)) => write!(f, "{}:{port}", self.host),
            (_, None) => f.write_str(&self.host),
        }
    }
}
