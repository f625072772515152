//! A group's join token. The cluster keeps a note of when the latest one ends, for `status`.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::facts::Survey;
use crate::facts::view::RECORDS;
use crate::kubeadm::config::JoinSecrets;
use crate::kubeadm::scripts;
use crate::kubeadm::tasks::stored;
use crate::shell::Script;

const NOTE: &str = "user-data.";
const WARNING: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Token {
    pub secrets: JoinSecrets,
    pub expires: String,
    life: Duration,
}

#[derive(Serialize, Deserialize)]
struct Note {
    expires: String,
    life_seconds: u64,
}

/// The API server judges a token by its own clock.
fn now(survey: &Survey) -> SystemTime {
    let seconds =
        survey.machine(survey.lead).and_then(|lead| lead.facts.time.try_into().ok()).unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

impl Token {
    pub fn new(survey: &Survey, secrets: JoinSecrets, life: Duration) -> Self {
        Self { secrets, expires: humantime::format_rfc3339_seconds(now(survey) + life).to_string(), life }
    }

    /// The script needs `kube`.
    pub fn create(&self, group: &str) -> Script {
        let note =
            serde_json::json!(Note { expires: self.expires.clone(), life_seconds: self.life.as_secs() });
        scripts::create_token(&self.secrets, &format!("nodes of the group {group}"), &self.expires)
            .then(stored::set_key((RECORDS, &format!("{NOTE}{group}")), &note.to_string()))
    }
}

/// In the second half of a token's life, from a week before its end.
pub fn warnings(survey: &Survey) -> Vec<Diagnostic> {
    let records =
        survey.view.iter().filter_map(|view| view.object("ConfigMap", RECORDS)?["data"].as_object());
    let warning = |(key, text): (&String, &serde_json::Value)| {
        let group = key.strip_prefix(NOTE).filter(|group| survey.inventory.has_group(group))?;
        let Note { expires, life_seconds } = serde_json::from_str(text.as_str()?).ok()?;
        let state = match humantime::parse_rfc3339(&expires).ok()?.duration_since(now(survey)) {
            Ok(left) if left > WARNING.min(Duration::from_secs(life_seconds / 2)) => return None,
            Ok(_) => "expires",
            Err(_) => "expired",
        };
        let hint = format!(
            "put the output of `kprov user-data {} --group {group}` in its place",
            survey.inventory.file()
        );
        Some(
            Diagnostic::new(format!("the token in the user-data of the group {group} {state} at {expires}"))
                .hint(hint),
        )
    };
    records.flatten().filter_map(warning).collect()
}
