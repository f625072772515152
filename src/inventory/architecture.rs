//! A host's CPU architecture, by the names that Go and Kubernetes use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    #[default]
    Amd64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Architecture; 2] = [Self::Amd64, Self::Arm64];

    pub fn name(self) -> &'static str {
        if self == Self::Amd64 { "amd64" } else { "arm64" }
    }
}
