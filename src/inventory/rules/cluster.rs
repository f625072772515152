use super::mistake;
use crate::diagnostic::Findings;
use crate::inventory::Inventory;
use crate::inventory::cluster::TlsVersion;

pub fn check(inventory: &Inventory, findings: &mut Findings) {
    let cluster = &inventory.cluster;
    let at = |path: &[&str]| inventory.locate(&[&["cluster"], path].concat());
    for (key, example) in [("name", "prod"), ("kubernetes", "1.34.3")] {
        if !inventory.is_written(&["cluster", key]) {
            let hint = format!("add {key} = \"{example}\" under [cluster]");
            findings.error(mistake(at(&[]), format!("cluster.{key} is missing"), hint));
        }
    }
    let api = &cluster.api_server;
    let urls = [
        ("oidc", api.oidc.as_ref().map(|oidc| &oidc.issuer_url)),
        ("authentication_webhook", api.authentication_webhook.as_ref().map(|hook| &hook.url)),
    ];
    for (key, _) in urls.iter().filter(|(_, url)| url.is_some_and(|url| !url.0.starts_with("https://"))) {
        let message = format!("cluster.api_server.{key} would trust logins vouched for over plain HTTP");
        findings.error(mistake(at(&["api_server", key]), message, "use an https:// address"));
    }
    for plugin in api.admission.enable.iter().filter(|plugin| api.admission.disable.contains(plugin)) {
        let message = format!("admission plugin {plugin} is both enabled and disabled");
        findings.error(mistake(at(&["api_server", "admission", "disable"]), message, "keep it in one list"));
    }
    let files = [
        ("audit", api.audit.as_ref().and_then(|audit| audit.policy.as_ref())),
        ("admission", api.admission.config.as_ref()),
        ("authentication_config", api.authentication_config.as_ref()),
    ];
    for (key, file) in files {
        let parsed =
            file.map(|file| crate::document::from_yaml(&file.text, &file.path.display().to_string()));
        if let Some(Err(error)) = parsed {
            findings.error(error.at(at(&["api_server", key])).hint("correct the file"));
        }
    }
    for (name, value) in cluster.etcd.args.iter().filter(|_| cluster.etcd.is_service()) {
        if value.0.contains(char::is_control) {
            let message =
                format!("cluster.etcd.args.{name} has a control character, which etcd.env cannot hold");
            findings.error(mistake(
                at(&["etcd", "args", name]),
                message,
                "write one line of text, with no tab",
            ));
        }
    }
    if cluster.tls.min_version == Some(TlsVersion::V13) && !cluster.tls.cipher_suites.is_empty() {
        let message = "cluster.tls.cipher_suites has no effect when min_version is 1.3";
        findings.error(mistake(
            at(&["tls", "cipher_suites"]),
            message,
            "TLS 1.3 has fixed suites; remove the list",
        ));
    }
}
