//! Keeping secrets out of everything that is printed.
//!
//! A secret is registered where it enters the program. `report` passes all
//! output through `mask`, so no caller has to remember what it may hold.

pub mod foreign;

use std::sync::{Mutex, PoisonError};

pub const MASK: &str = "********";

static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Also as a program would quote it in an error, and line by line, as a diff or a log would part it.
pub fn register(secret: &str) {
    // A short line, such as `end`, would garble other text.
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= 8);
    for text in lines.chain([secret]) {
        let quoted = serde_json::json!(text).to_string();
        [text, &quoted[1..quoted.len() - 1]].into_iter().for_each(remember);
    }
}

fn remember(secret: &str) {
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    // Masking one or two characters would only garble the output and give them away.
    if secret.len() >= 3 && !known.iter().any(|other| other == secret) {
        // The longest first, or masking a secret inside another would leave the rest of that one.
        let position = known.partition_point(|other| other.len() >= secret.len());
        known.insert(position, secret.into());
    }
}

pub fn mask(text: &str) -> String {
    let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let text = known.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
    mask_join_secrets(&text)
}

/// An interrupted run's log holds secrets that this run never saw, so they are known by shape.
pub fn mask_join_secrets(text: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '.';
    let mut masked = String::with_capacity(text.len());
    let mut previous = "";
    for piece in text.split_inclusive(|c| !in_word(c)) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_key = previous.eq_ignore_ascii_case("key") || previous == "certificateKey";
        if is_token(word) || (is_key && word.len() == 64) {
            masked.push_str(MASK);
            masked.push_str(&piece[word.len()..]);
        } else {
            masked.push_str(piece);
        }
        if !word.is_empty() {
            previous = word;
        }
    }
    masked
}

/// Masks the value in a line of somebody's configuration, if its key speaks of a secret.
pub fn mask_settings(line: &str) -> String {
    let Some(split) = line.find(['=', ':']) else { return line.into() };
    let (key, value) = line.split_at(split + 1);
    let name = key.trim_end_matches([':', '=', ' ', '"']).to_lowercase();
    let is_secret = ["password", "auth", "token", "secret", "authorization", "key-data"]
        .iter()
        .any(|end| name.ends_with(end));
    // A switch such as `--client-cert-auth=true` hides nothing.
    let is_switch = ["true", "false"].contains(&value.to_lowercase().trim().trim_matches(['"', '\'', ',']));
    match is_secret && !is_switch && !value.trim().is_empty() && !value.contains(MASK) {
        true => format!("{key} {MASK}{}", if value.ends_with('\n') { "\n" } else { "" }),
        false => line.into(),
    }
}

fn is_token(word: &str) -> bool {
    let plain = |part: &str| part.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
    word.split_once('.')
        .is_some_and(|(id, rest)| id.len() == 6 && rest.len() == 16 && plain(id) && plain(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_command_loses_its_secrets_and_keeps_the_rest() {
        let (hash, key) = ("a".repeat(64), "b".repeat(64));
        let line =
            format!("join --token abcdef.0123456789abcdef --hash sha256:{hash} --certificate-key {key}.");

        assert_eq!(
            mask(&line),
            format!("join --token {MASK} --hash sha256:{hash} --certificate-key {MASK}.")
        );
    }

    #[test]
    fn a_switch_is_shown_whatever_its_name() {
        assert_eq!(mask_settings("- --client-cert-auth=true\n"), "- --client-cert-auth=true\n");
        assert_eq!(mask_settings("anonymous-auth = \"True\"\n"), "anonymous-auth = \"True\"\n");
        assert_eq!(mask_settings("auth = \"truest\"\n"), format!("auth = {MASK}\n"));
    }

    #[test]
    fn a_secret_that_holds_another_is_masked_whole() {
        register("inner-of-this-test");
        register("inner-of-this-test and more");

        assert_eq!(mask("inner-of-this-test and more"), MASK);
    }

    #[test]
    fn each_line_of_a_secret_is_masked_by_itself() {
        register("upper-of-this-test\nlower-of-this-test");

        assert_eq!(mask("+upper-of-this-test\n+lower-of-this-test"), format!("+{MASK}\n+{MASK}"));
    }

    #[test]
    fn a_registered_secret_is_masked_inside_other_text() {
        register("hunter2-of-this-test");

        assert_eq!(mask("é:hunter2-of-this-test@proxy"), format!("é:{MASK}@proxy"));
    }
}
