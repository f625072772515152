//! The API server's first-class settings, as arguments, files and mounts.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::component::{Component, Flag, mount};
use crate::diagnostic::Result;
use crate::document::{to_yaml, without_blanks};
use crate::facts::paths::{API_SERVER_FILES, ENCRYPTION};
use crate::inventory::control_plane::{ApiServer, Audit, Webhook};
use crate::inventory::local::LocalFile;
use crate::inventory::values::Url;
use crate::kubeadm::encryption::Stage;
use crate::text::joined;

const OIDC_CA: &str = "oidc-ca.crt";
const AUTHENTICATION: &str = "authentication-webhook.yaml";
const AUTHENTICATION_CONFIG: &str = "authentication.yaml";
const AUTHORIZATION: &str = "authorization-webhook.yaml";
const AUTHORIZATION_CONFIG: &str = "authorization.yaml";
const AUDIT_WEBHOOK: &str = "audit-webhook.yaml";
const ADMISSION: &str = "admission.yaml";
const AUDIT_POLICY: &str = "audit-policy.yaml";

fn path(name: &str) -> String {
    format!("{API_SERVER_FILES}{name}")
}

fn audit_log(audit: &Audit) -> &str {
    audit.log.as_deref().unwrap_or("/var/log/kubernetes/audit/audit.log")
}

pub fn derive(api: &ApiServer, stage: Stage, flags: &mut Component) {
    flags.set("api_server.node_port_range", "service-node-port-range", api.node_port_range.as_ref());
    flags.set("api_server.event_ttl", "event-ttl", api.event_ttl.as_ref());
    flags.set(
        "cluster.encrypt_secrets",
        "encryption-provider-config",
        (stage != Stage::Off).then_some(ENCRYPTION),
    );
    if let Some(oidc) = &api.oidc {
        let mut set = |name, value: Option<&str>| flags.set("api_server.oidc", name, value);
        set("oidc-issuer-url", Some(&oidc.issuer_url.0));
        set("oidc-client-id", Some(&oidc.client_id));
        set("oidc-ca-file", oidc.ca.as_ref().map(|_| path(OIDC_CA)).as_deref());
        set("oidc-username-claim", oidc.username_claim.as_deref());
        set("oidc-username-prefix", oidc.username_prefix.as_deref());
        set("oidc-groups-claim", oidc.groups_claim.as_deref());
        set("oidc-groups-prefix", oidc.groups_prefix.as_deref());
    }
    let config = api.authentication_config.as_ref().map(|_| path(AUTHENTICATION_CONFIG));
    flags.set("api_server.authentication_config", "authentication-config", config);
    if let Some(hook) = &api.authentication_webhook {
        let mut set = |name, value: Option<&str>| flags.set("api_server.authentication_webhook", name, value);
        set("authentication-token-webhook-config-file", Some(&path(AUTHENTICATION)));
        set("authentication-token-webhook-version", Some("v1"));
        set("authentication-token-webhook-cache-ttl", hook.cache_ttl.as_deref());
    }
    if let Some(hook) = &api.authorization_webhook {
        let mut set = |name, value: Option<&str>| flags.set("api_server.authorization_webhook", name, value);
        // Last, so that a webhook that is down cannot lock the nodes and the admin out.
        set("authorization-mode", Some("Node,RBAC,Webhook"));
        set("authorization-webhook-config-file", Some(&path(AUTHORIZATION)));
        set("authorization-webhook-version", Some("v1"));
        set("authorization-webhook-cache-authorized-ttl", hook.cache_ttl.as_deref());
    }
    let config = api.authorization_config.as_ref().map(|_| path(AUTHORIZATION_CONFIG));
    flags.set("api_server.authorization_config", "authorization-config", config);
    derive_admission(api, flags);
    if let Some(audit) = &api.audit {
        flags.set("api_server.audit", "audit-policy-file", Some(path(AUDIT_POLICY)));
        flags.set("api_server.audit", "audit-log-path", Some(audit_log(audit)));
        flags.set("api_server.audit", "audit-log-maxage", audit.max_age_days);
        flags.set("api_server.audit", "audit-log-maxbackup", audit.max_backups);
        flags.set("api_server.audit", "audit-log-maxsize", audit.max_size_mb);
        if let Some(hook) = &audit.webhook {
            flags.set("api_server.audit", "audit-webhook-config-file", Some(path(AUDIT_WEBHOOK)));
            flags.set("api_server.audit", "audit-webhook-batch-max-wait", hook.batch_max_wait.as_ref());
        }
    }
}

fn derive_admission(api: &ApiServer, flags: &mut Component) {
    const KUBEADM_ENABLES: &str = "NodeRestriction";
    let admission = &api.admission;
    let drops_default = admission.disable.iter().any(|plugin| &**plugin == KUBEADM_ENABLES);
    if !admission.enable.is_empty() || drops_default {
        // The argument replaces kubeadm's own, also when it is empty.
        let kept = (!drops_default).then_some(KUBEADM_ENABLES).into_iter();
        let plugins: indexmap::IndexSet<&str> =
            kept.chain(admission.enable.iter().map(|plugin| &**plugin)).collect();
        let (name, setting) = ("enable-admission-plugins", "api_server.admission");
        flags.derived.push(Flag { name, value: joined(plugins, ","), setting });
    }
    flags.set("api_server.admission", "disable-admission-plugins", Some(joined(&admission.disable, ",")));
    let config = admission.config.as_ref().map(|_| path(ADMISSION));
    flags.set("api_server.admission", "admission-control-config-file", config);
}

/// The path and content of each file that a setting calls for, apart from the encryption key's.
pub fn files(api: &ApiServer) -> Result<Vec<(String, String)>> {
    let standard_policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
        {"level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*"]},
        {"level": "None", "resources": [{"group": "coordination.k8s.io", "resources": ["leases"]}]},
        {"level": "Metadata"},
    ]});
    let policy =
        |audit: &Audit| audit.policy.as_ref().map_or(to_yaml(&standard_policy), |file| Ok(file.text.clone()));
    let access = |hook: &Webhook| kubeconfig(&hook.url, &hook.ca);
    let audit_hook = api.audit.as_ref().and_then(|audit| audit.webhook.as_ref());
    let files = [
        (OIDC_CA, api.oidc.as_ref().and_then(|oidc| oidc.ca.as_ref()).map(|file| file.text.clone())),
        (AUTHENTICATION, api.authentication_webhook.as_ref().map(access).transpose()?),
        (AUTHENTICATION_CONFIG, api.authentication_config.as_ref().map(|file| file.text.clone())),
        (AUTHORIZATION, api.authorization_webhook.as_ref().map(access).transpose()?),
        (AUTHORIZATION_CONFIG, api.authorization_config.as_ref().map(|file| file.text.clone())),
        (AUDIT_WEBHOOK, audit_hook.map(|hook| kubeconfig(&hook.url, &hook.ca)).transpose()?),
        (ADMISSION, api.admission.config.as_ref().map(|file| file.text.clone())),
        (AUDIT_POLICY, api.audit.as_ref().map(policy).transpose()?),
    ];
    Ok(files.into_iter().filter_map(|(name, content)| Some((path(name), content?))).collect())
}

fn kubeconfig(url: &Url, ca: &Option<LocalFile>) -> Result<String> {
    let ca = ca.as_ref().map(|file| BASE64_STANDARD.encode(&file.text));
    let cluster = without_blanks(json!({"server": url.0, "certificate-authority-data": ca}));
    to_yaml(&crate::facts::kubeconfig::of_context(
        "webhook",
        ("webhook", &cluster),
        ("api-server", &json!({})),
    ))
}

/// The folders that it writes to.
pub fn volumes(api: &ApiServer, stage: Stage) -> Vec<Value> {
    let socket = api.kms.as_ref().filter(|_| stage != Stage::Off).map(|kms| &*kms.socket);
    let files = [("kprov-audit-log", api.audit.as_ref().map(audit_log)), ("kprov-kms", socket)];
    files.into_iter().filter_map(|(name, file)| Some(mount(name, file?.rsplit_once('/')?.0))).collect()
}
