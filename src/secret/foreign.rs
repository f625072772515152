//! Secrets that kprov has never seen, in other programs' logs and files. They are known by shape or by name.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::MASK;

const NAMES: &str = "(?i:passw(?:or)?d|passphrase|pass|secret|token|auth|authorization|credentials?|(?:api|access|private|certificate)[-_]?key|key-data)";

/// What the first group matches stays, and the rest is masked.
static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let shapes = [
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)".into(),
        r"()eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*".into(),
        r"((?-u:\b)(?:Bearer|Basic) )[A-Za-z0-9._~+/=-]{8,}".into(),
        r"(://[^/\s:@]*:)[^/\s]+(?<after>@)".into(),
        format!(
            r#"({NAMES}\\?["']?[ \t]*[:=][ \t]*)(?:\[[^\]\n]*\]|\\"(?:[^"\n]*?)\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s,]+)"#
        ),
        format!(r"((?:--[a-z-]*{NAMES}|auth_pass)[ \t]+)[^\s-]\S*"),
    ];
    shapes.iter().filter_map(|shape: &String| Regex::new(shape).ok()).collect()
});

pub fn mask(text: &str) -> String {
    let replacement = format!("${{1}}{MASK}${{after}}");
    SHAPES.iter().fold(super::mask(text), |text, shape| shape.replace_all(&text, &replacement).into_owned())
}

/// Masks the text below every key that speaks of a secret, and keeps the document's shape.
pub fn mask_json(value: Value) -> Value {
    let is_secret = |key: &str| mask(&format!("{key}=?")).ends_with(MASK);
    match value {
        Value::String(text) => mask(&text).into(),
        Value::Array(items) => items.into_iter().map(mask_json).collect(),
        Value::Object(table) => {
            let entry = |(key, value): (String, Value)| {
                let value = if value.is_string() && is_secret(&key) { MASK.into() } else { mask_json(value) };
                (key, value)
            };
            table.into_iter().map(entry).collect()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_what_is_around_them_stays() {
        for (text, masked) in [
            (
                "a\n-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\nb",
                "a\n-----BEGIN RSA PRIVATE KEY-----#\nb",
            ),
            ("got eyJhbGciOiJSUzI1.eyJpc3MiOiJrdWJl.c2ln here", "got # here"),
            ("sent Bearer abcdefgh12345 twice", "sent Bearer # twice"),
            ("HTTPS_PROXY=http://me:p@ss@proxy:3128/", "HTTPS_PROXY=http://me:#@proxy:3128/"),
            ("  password = \"two words\" # é", "  password = # # é"),
            ("{\"client-key-data\":\"LS0t\",\"user\":\"me\"}", "{\"client-key-data\":#,\"user\":\"me\"}"),
            ("msg=\"{\\\"Password\\\":\\\"a b\\\"}\"", "msg=\"{\\\"Password\\\":#}\""),
            ("Authorization = [\"Digest abc\"]", "Authorization = #"),
            ("login --password hunter2 --user me", "login --password # --user me"),
            (
                "--tls-private-key-file=/etc/a.key https://192.0.2.1:6443/a@b",
                "--tls-private-key-file=/etc/a.key https://192.0.2.1:6443/a@b",
            ),
        ] {
            assert_eq!(mask(text).replace(MASK, "#"), masked);
        }
    }
}
