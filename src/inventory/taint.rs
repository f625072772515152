//! A node taint, written as kubectl writes it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decode::invalid;
use super::values::{LabelKey, LabelValue};
use crate::diagnostic::nearest;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(title = "taint", description = "")]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    pub fn control_plane() -> Self {
        Self {
            key: "node-role.kubernetes.io/control-plane".into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        }
    }

    /// A node holds one taint for each key and effect.
    pub fn id(&self) -> String {
        format!("{}:{}", self.key, self.effect)
    }
}

impl TryFrom<String> for Taint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let refusal = |hint: &str| invalid(format!("`{text}` is not a valid taint"), hint);
        let form = "write `key=value:Effect` or `key:Effect`, with NoSchedule, PreferNoSchedule or NoExecute";
        let (pair, effect) = text.rsplit_once(':').ok_or_else(|| refusal(form))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if !EFFECTS.contains(&effect) {
            let meant = nearest(effect, EFFECTS).map(|effect| format!("did you mean `{pair}:{effect}`?"));
            return Err(refusal(meant.as_deref().unwrap_or(form)));
        }
        if LabelKey::try_from(key.to_owned()).is_err() || LabelValue::try_from(value.to_owned()).is_err() {
            return Err(refusal("its key and value follow the rules of labels, as in `example.com/gpu=yes`"));
        }
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }
}

impl From<Taint> for String {
    fn from(taint: Taint) -> String {
        taint.to_string()
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}

/// Of two taints with one id the later, which is the narrower layer's, stays.
pub fn keep_latest(taints: impl IntoIterator<Item = Taint>) -> Vec<Taint> {
    let by_id: indexmap::IndexMap<String, Taint> =
        taints.into_iter().map(|taint| (taint.id(), taint)).collect();
    by_id.into_values().collect()
}
