use super::mistake;
use crate::diagnostic::{Diagnostic, Findings};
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
    let backup = cluster.etcd.backup.as_ref();
    if backup.is_some_and(|backup| backup.copy_command.is_some() && backup.recipients.is_empty()) {
        let message = "copy_command would send the cluster's keys off the host unencrypted";
        let hint = "add `recipients`, with the public key that `age-keygen` prints";
        findings.error(mistake(at(&["etcd", "backup", "copy_command"]), message, hint));
    }
    check_etcd_arguments(inventory, findings);
    check_cloud(inventory, findings);
    check_kms(inventory, findings);
    for key in ["key_algorithm", "valid_for", "ca_valid_for"] {
        if cluster.minor() < 31 && inventory.is_written(&["cluster", "certificates", key]) {
            let message = format!("cluster.certificates.{key} needs Kubernetes 1.31");
            findings.error(mistake(at(&["certificates", key]), message, "remove it, or upgrade first"));
        }
    }
    if cluster.hardening.is_some() && cluster.minor() == 24 {
        findings.error(mistake(
            at(&["hardening"]),
            "cluster.hardening needs Kubernetes 1.25",
            "upgrade first",
        ));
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

fn check_etcd_arguments(inventory: &Inventory, findings: &mut Findings) {
    let etcd = &inventory.cluster.etcd;
    for (name, values) in &etcd.args {
        let (problem, hint) =
            if etcd.is_service() && values.iter().any(|value| value.contains(char::is_control)) {
                ("has a control character, which etcd.env cannot hold", "write one line of text, with no tab")
            } else if values.is_repeated() && (etcd.is_service() || name.ends_with("-dir")) {
                ("takes only one value", "write one; etcd parts the items of a list with commas")
            } else if &**name == "data-dir" && etcd.data_dir.is_some() {
                ("is also set through cluster.etcd.data_dir", "keep one of the two")
            } else {
                continue;
            };
        let at = inventory.locate(&["cluster", "etcd", "args", name]);
        findings.error(mistake(at, format!("cluster.etcd.args.{name} {problem}"), hint));
    }
    if etcd.external.is_some() && etcd.data_dir.is_some() {
        let at = inventory.locate(&["cluster", "etcd", "data_dir"]);
        findings.error(mistake(at, "cluster.etcd.data_dir has no effect on an external etcd", "remove it"));
    }
}

fn check_cloud(inventory: &Inventory, findings: &mut Findings) {
    let (cluster, at) = (&inventory.cluster, |key| inventory.locate(&["cluster", key]));
    let has_add_ons = !inventory.addons.is_empty() || inventory.network.plugin.add_on().is_some();
    match (cluster.cloud_provider, &cluster.cloud_controller) {
        (None, Some(_)) => {
            let message = "cluster.cloud_controller has no effect by itself";
            findings.error(mistake(
                at("cloud_controller"),
                message,
                "set cluster.cloud_provider = \"external\"",
            ));
        }
        (_, Some(name)) if !inventory.is_written(&["addons", name]) => {
            let error = Diagnostic::new(format!("cluster.cloud_controller: there is no add-on `{name}`"));
            findings.error(
                error.suggest(name, inventory.addons.keys().map(String::as_str)).at(at("cloud_controller")),
            );
        }
        (Some(_), None) if has_add_ons => {
            let message =
                "the add-ons' pods may not start until a cloud controller has initialised the nodes";
            findings.warn(mistake(
                at("cloud_provider"),
                message,
                "name its add-on in cluster.cloud_controller",
            ));
        }
        _ => {}
    }
    if cluster.cloud_provider.is_some() && inventory.network.pod_subnets.len() > 1 && cluster.minor() < 29 {
        let message =
            "with an external cloud provider, a kubelet takes two addresses only from Kubernetes 1.29 on";
        findings.error(mistake(at("cloud_provider"), message, "use one IP family, or a newer Kubernetes"));
    }
}

fn check_kms(inventory: &Inventory, findings: &mut Findings) {
    let (cluster, at) = (&inventory.cluster, || inventory.locate(&["cluster", "api_server", "kms"]));
    if cluster.api_server.kms.is_some() && cluster.minor() < 29 {
        findings.error(mistake(at(), "cluster.api_server.kms needs Kubernetes 1.29", "upgrade first"));
    } else if cluster.api_server.kms.is_some() && cluster.encrypt_secrets != Some(true) {
        // No error, since turning encryption off needs the provider one last time.
        let hint =
            "set cluster.encrypt_secrets = true, or remove it once an `apply` has decrypted the Secrets";
        findings.warn(mistake(at(), "cluster.api_server.kms encrypts nothing by itself", hint));
    }
}
