//! Vault, as `ansible-vault` writes it, and where secrets end up.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::folder::{Folder, files_below};

const VARIABLES: &str = "\
ansible_become_pass: '{{ vault_sudo }}'
http_proxy: 'http://ops:{{ vault_sudo }}@proxy.example'
containerd_registry_auth:
- {registry: registry.example, username: ops, password: '{{ vault_registry }}'}
kube_kubeadm_apiserver_extra_args: {audit-webhook-mode: '{{ vault_mode }}'}
";

#[test]
fn decrypted_secrets_reach_only_files_of_mode_0600() {
    let folder = Folder::with_variables(VARIABLES);
    folder.write("first", "one\n");
    folder.write("second", "two\n");
    folder.write("in/group_vars/k8s_cluster/vault.yml", "vault_sudo: hidden-sudo\nvault_mode: hidden-mode\n");
    folder.ansible(
        "ansible-vault",
        &["encrypt", "--vault-password-file", "first", "in/group_vars/k8s_cluster/vault.yml"],
    );
    let arguments =
        ["encrypt_string", "--vault-id", "label@second", "--name", "vault_registry", "hidden-régistry"];
    folder.write("in/group_vars/k8s_cluster/inline.yml", folder.ansible("ansible-vault", &arguments).stdout);
    let passwords = ["--vault-password-file", "first", "--vault-password-file", "second"];

    let import = folder.import(&passwords).exits(3);

    let all = &import.written()["all"];
    let content = |secret: &serde_json::Value| {
        fs::read_to_string(import.path(secret["file"].as_str().unwrap())).unwrap()
    };
    assert_eq!(content(&all["ssh"]["sudo_password"]), "hidden-sudo");
    assert_eq!(content(&all["proxy"]["http"]), "http://ops:hidden-sudo@proxy.example");
    assert_eq!(content(&all["registries"]["registry.example"]["password"]), "hidden-régistry");
    for (path, text) in files_below(&import.path("")) {
        let mode = import.path("").join(&path).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(text.contains("hidden"), mode == 0o600 && path.starts_with("secrets"), "{path:?}");
    }
    assert_eq!(import.not_carried(), ["kube_kubeadm_apiserver_extra_args", "vault_mode"]);
    import.ran.says("--not-secret vault_mode").omits("hidden");
    assert!(!folder.listing(&passwords).to_string().contains("hidden"));

    let allowed = folder.import(&[&passwords[..], &["--not-secret", "*_mode"]].concat()).exits(0);
    assert_eq!(allowed.written()["cluster"]["api_server"]["args"]["audit-webhook-mode"], "hidden-mode");
    folder.import(&[]).exits(2).ran.says("inline.yml:2: this is encrypted with Ansible Vault");
    folder
        .import(&passwords[2..])
        .exits(2)
        .ran
        .says("vault.yml:1: no Vault password that was given opens this");
}

#[test]
fn plain_passwords_leave_the_inventory_too_and_one_from_the_environment_stays_there() {
    let folder = Folder::with_variables("ansible_password: \"{{ lookup('env', 'SSH_PASSWORD') }}\"");
    folder.write("in/host_vars/w1.yml", "ansible_become_pass: 1234");
    folder.write(
        "in/host_vars/w2.yml",
        "ansible_become_pass: \"{{ lookup('password', 'credentials/w2 length=9') }}\"",
    );
    folder.write("in/credentials/w2", "stored\n");

    let import = folder.import(&[]).exits(0);

    let written = import.written();
    assert_eq!(written["all"]["ssh"]["password"], json!({"env": "SSH_PASSWORD"}));
    for (host, password) in [("w1", "1234"), ("w2", "stored")] {
        let file = written["hosts"][host]["ssh"]["sudo_password"]["file"].as_str().unwrap();
        assert_eq!(fs::read_to_string(import.path(file)).unwrap(), password);
    }
}

#[test]
fn a_password_script_is_not_run() {
    let folder = Folder::with_variables("");
    folder.write("password.sh", "#!/bin/sh\necho one\n");

    folder
        .import(&["--vault-password-file", "password.sh"])
        .exits(2)
        .ran
        .says("is a script, and kprov runs none");
}
