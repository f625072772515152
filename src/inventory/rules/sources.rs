use super::mistake;
use crate::diagnostic::Findings;
use crate::inventory::Inventory;
use crate::inventory::host::{ContainerRuntime, Host};

pub fn check(inventory: &Inventory, host: &Host, findings: &mut Findings) {
    let mut refuse = |path: &[&str], message: String, hint: &str| {
        findings.error(mistake(inventory.locate_setting(host, path), message, hint));
    };
    if host.sources.mirror.is_some() && host.sources.folder.is_some() {
        let message = "sources.mirror and sources.folder exclude each other".into();
        refuse(&["sources"], message, "keep one, or use `override`");
    }
    if host.sources.bundle != inventory.shared.sources.bundle {
        refuse(&["sources", "bundle"], "a bundle is for the whole cluster".into(), "set it under [all]");
    }
    if host.helm.version.is_some_and(|version| !matches!((version.major, version.minor), (3, 13..) | (4, _)))
    {
        refuse(&["helm", "version"], "kprov needs Helm 3.13 or later, or Helm 4".into(), "raise the version");
    }
    if host.runtime == ContainerRuntime::CriO {
        let unsupported: [(&[&str], bool); 6] = [
            (&["containerd", "data_dir"], host.containerd.data_dir.is_some()),
            (&["images", "archives"], !host.images.archives.is_empty()),
            (&["sources", "bundle"], host.sources.bundle.is_some()),
            (&["registries", "_default"], host.registry("_default").is_some()),
            (&["containerd", "runtimes"], !host.containerd.runtimes.is_empty()),
            (&["containerd", "default_runtime"], host.containerd.default_runtime.is_some()),
        ];
        for (path, _) in unsupported.into_iter().filter(|(_, is_set)| *is_set) {
            refuse(
                path,
                format!("{} works only with containerd", path.join(".")),
                "drop it for the hosts with CRI-O, with `override`",
            );
        }
    }
    let is_unused =
        |runtime| host.runtime != runtime && inventory.hosts.values().all(|other| other.runtime != runtime);
    let versions = [
        ("crio", host.crio.version, ContainerRuntime::CriO),
        ("containerd", host.containerd.version, ContainerRuntime::Containerd),
        ("runc", host.runc.version, ContainerRuntime::Containerd),
    ];
    for (key, ..) in
        versions.into_iter().filter(|(_, version, runtime)| version.is_some() && is_unused(*runtime))
    {
        refuse(&[key, "version"], format!("{key}.version has no effect with this `runtime`"), "remove it");
    }
    for (name, registry) in &host.registries {
        let path = ["registries", name];
        if registry.username.is_some() != registry.password.is_some() {
            refuse(
                &path,
                format!("the registry {name} needs both `username` and `password`"),
                "add the other",
            );
        }
        if registry.client_cert.is_some() != registry.client_key.is_some() {
            refuse(
                &path,
                format!("the registry {name} needs both `client_cert` and `client_key`"),
                "add the other",
            );
        }
        if registry
            .identity()
            .is_some_and(|pair| reqwest::Identity::from_pem(pair.join("\n").as_bytes()).is_err())
        {
            refuse(
                &path,
                format!("the client certificate of {name} or its key is unreadable"),
                "name PEM files, with a key that has no passphrase",
            );
        }
        if registry.has_headers() && host.runtime == ContainerRuntime::CriO {
            refuse(
                &path,
                format!("CRI-O cannot send the headers of {name}"),
                "drop them for the hosts with CRI-O, with `override`",
            );
        }
        if registry.server.is_some() && host.runtime == ContainerRuntime::CriO {
            refuse(&path, format!("CRI-O takes no `server` for {name}"), "list it in `mirrors`");
        }
        if registry.server.is_some() && registry.plain_http {
            refuse(&path, format!("the registry {name} has `server`, and plain_http too"), "keep `server`");
        }
        for header in registry.headers.keys() {
            if registry.secret_headers.contains_key(header)
                || header.to_lowercase().ends_with("authorization")
            {
                refuse(
                    &path,
                    format!("the header {header} of {name} is a secret"),
                    "keep it in `secret_headers` alone",
                );
            }
        }
        let has_tls = registry.ca.is_some() || registry.skip_verify || registry.client_cert.is_some();
        if registry.plain_http && has_tls {
            refuse(&path, format!("the registry {name} has TLS settings, and plain_http too"), "keep one");
        }
        if &**name == "_default"
            && (has_tls || registry.plain_http || registry.username.is_some() || registry.has_headers())
        {
            refuse(
                &path,
                "`_default` takes only `mirrors` and `server`".into(),
                "put a mirror's settings under its own name",
            );
        }
        if registry
            .ca
            .as_ref()
            .is_some_and(|file| x509_parser::pem::parse_x509_pem(file.text.as_bytes()).is_err())
        {
            refuse(
                &["registries", name, "ca"],
                format!("the CA of {name} is no certificate"),
                "name a PEM file",
            );
        }
    }
}
