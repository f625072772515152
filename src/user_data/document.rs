//! The two forms of user-data. The installer is compressed in both, to fit the limit.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::diagnostic::Result;
use crate::document::to_yaml;
use crate::shell::Script;
use crate::text::gzip;

const INSTALLER: &str = "/etc/kubernetes/kprov/join.sh";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    CloudInit,
    Shell,
}

impl Format {
    pub fn wrap(self, note: &str, files: &[(String, String)], installer: &str) -> Result<String> {
        let packed = BASE64_STANDARD.encode(gzip(installer));
        if self == Self::CloudInit {
            let plain = files
                .iter()
                .map(|(path, content)| json!({"path": path, "permissions": "0600", "content": content}));
            let installer =
                json!({"path": INSTALLER, "permissions": "0600", "encoding": "gz+b64", "content": packed});
            let config = json!({"write_files": plain.chain([installer]).collect::<Vec<_>>(), "runcmd": [["sh", INSTALLER]]});
            return Ok(format!("#cloud-config\n# {note}\n{}", to_yaml(&config)?));
        }
        let begin = Script::new("set -e\nmkdir -p /etc/kubernetes/kprov/patches\numask 077");
        let put = |(path, content): &(String, String)| {
            Script::new(r#"printf %s "$text" >"#).arg(path).with("text", content)
        };
        let unpack =
            Script::new(r#"printf %s "$text" | base64 -d | gzip -d >"#).arg(INSTALLER).with("text", packed);
        let script = files
            .iter()
            .map(put)
            .fold(begin, Script::then)
            .then(unpack)
            .then(Script::new("exec sh").arg(INSTALLER));
        Ok(format!("#!/bin/sh\n# {note}\n{script}\n"))
    }
}
