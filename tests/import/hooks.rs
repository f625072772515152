//! The hooks that stand in for kubespray's roles. Their shell code runs here, with stand-ins for krew and kubectl.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::folder::{Folder, Import, files_below};
use crate::support::{Ran, run, yaml_documents};

const ODD: &str = "it's \"$(id)\" `x` \\ é";

fn hook(import: &Import, name: &str) -> Value {
    toml::from_str(&fs::read_to_string(import.path(&format!("files/{name}.toml"))).unwrap()).unwrap()
}

/// Runs a field of the hook's command as a host does, with the folder's `bin` first in the path.
fn shell(folder: &Folder, hook: &Value, field: &str, more: &[(&str, &str)]) -> Ran {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-ec").arg(hook["tasks"][0]["resource"][field].as_str().unwrap()).current_dir(folder.path(""));
    shell.envs(hook["vars"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
    shell.env("PATH", format!("{}:/usr/bin:/bin", folder.path("bin").display()));
    run(shell.envs(more.iter().copied()))
}

fn program(folder: &Folder, path: &str, script: &str) {
    folder.write(path, format!("#!/bin/sh\n{script}"));
    fs::set_permissions(folder.path(path), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn krew_becomes_a_hook_of_the_control_planes_with_the_releases_version_and_checksums() {
    let folder =
        Folder::with_variables("kube_version: v1.25.6\nkrew_enabled: true\nkrew_root_dir: /opt/krew");

    let import = folder.import(&[]).exits(0);

    let hosts = &import.shown()["hosts"];
    let hooks = |host: &str| hosts[host]["hooks"]["after_prepare"].as_array().map_or(0, Vec::len);
    assert_eq!([hooks("cp1"), hooks("w1")], [1, 0]);
    let vars = &hook(&import, "krew")["vars"];
    assert_eq!(
        vars["krew_url_arm64"],
        "https://github.com/kubernetes-sigs/krew/releases/download/v0.4.3/krew-linux_arm64.tar.gz"
    );
    assert_eq!(vars["krew_root"], "/opt/krew");
    assert!(vars["krew_sha256_amd64"] != vars["krew_sha256_arm64"] && vars["krew_sha256_arm64"] != "");
    for lost in [
        json!({"krew_version": "v0.9.9"}),
        json!({"krew_download_url": "https://ops:hidden@files.example/krew"}),
    ] {
        let import = folder.import(&["-e", &lost.to_string()]).exits(3);
        assert!(import.not_carried().iter().any(|name| lost.get(name).is_some()));
        assert!(files_below(&import.path("")).values().all(|text| !text.contains("hidden")));
    }
}

#[test]
fn the_hook_of_krew_runs_only_an_archive_with_the_right_checksum() {
    let folder = Folder::with_variables("");
    let installer = r#"[ "$1" = install ] || exit 1; cp "$3" manifest; mkdir "$KREW_ROOT/bin"; cp "$0" "$KREW_ROOT/bin/kubectl-krew""#;
    ["amd64", "arm64"]
        .iter()
        .for_each(|arch| program(&folder, &format!("release/krew-linux_{arch}"), installer));
    let pack = "tar -czf krew.tar.gz -C release .; sha256sum krew.tar.gz";
    let sum = run(Command::new("sh").args(["-ec", pack]).current_dir(folder.path(""))).exits(0).stdout[..64]
        .to_owned();
    let (root, profile) = (folder.path(ODD), folder.path("profile").display().to_string());
    let hook_with = |sum: &str| {
        let url = format!("file://{}", folder.path("krew.tar.gz").display());
        let variables = json!({"krew_enabled": true, "krew_root_dir": root, "krew_download_url": url, "krew_archive_checksum": sum});
        hook(&folder.import(&["--kubespray-version", "2.27", "-e", &variables.to_string()]).exits(0), "krew")
    };
    let act = |hook: &Value, field| shell(&folder, hook, field, &[("krew_profile", &profile)]);
    let (wrong, right) = (hook_with(&"a".repeat(64)), hook_with(&sum));

    act(&wrong, "run").exits(1).says("does not have the checksum");
    act(&right, "unless").exits(1);
    act(&right, "run").exits(0);
    act(&right, "unless").exits(0);

    let manifest = &yaml_documents(&fs::read_to_string(folder.path("manifest")).unwrap())[0]["spec"];
    assert_eq!([&manifest["version"], &manifest["platforms"][0]["sha256"]], ["v0.4.4", &sum]);
    let found =
        run(Command::new("sh").args(["-ec", r#". "$0"; command -v kubectl-krew"#, &profile])).exits(0);
    assert_eq!(found.stdout.trim_end(), root.join("bin/kubectl-krew").to_str().unwrap());
    assert_eq!(fs::read_dir(root).unwrap().count(), 1);
}

#[test]
fn the_password_of_argo_cd_stays_in_a_secret_file_and_only_its_hash_reaches_kubectl() {
    let folder =
        Folder::with_variables(&json!({"argocd_enabled": true, "argocd_admin_password": ODD}).to_string());
    program(&folder, "bin/kubectl", r#"echo "$*" >>arguments; [ "$3" = get ] || cat >patch"#);

    let import = folder.import(&[]).exits(0);

    let hook = hook(&import, "argocd-password");
    let secret = import.path("files").join(hook["secrets"]["password"]["file"].as_str().unwrap());
    assert_eq!(fs::read_to_string(&secret).unwrap(), ODD);
    assert_eq!(secret.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(files_below(&import.path("")).values().filter(|text| text.contains("$(id)")).count(), 1);
    assert!(import.shown()["hosts"]["cp1"]["hooks"]["after_join"].to_string().contains("argocd-password"));
    // With Perl, and then with Python.
    for _ in 0..2 {
        shell(&folder, &hook, "run", &[("password", ODD)]).exits(0).omits("$(id)");
        let patch: Value = serde_json::from_str(&fs::read_to_string(folder.path("patch")).unwrap()).unwrap();
        let hash = patch["stringData"]["admin.password"].as_str().unwrap();
        let again = run(Command::new("perl").args(["-e", "print crypt($ARGV[0], $ARGV[1])", ODD, hash]));
        assert!(hash.starts_with("$2a$10$") && again.stdout == hash, "{hash}");
        program(&folder, "bin/perl", "exit 127");
    }
    let arguments = fs::read_to_string(folder.path("arguments")).unwrap();
    assert!(
        arguments.contains("argocd patch secret argocd-secret") && !arguments.contains('$'),
        "{arguments}"
    );
}

#[test]
fn a_password_of_argo_cd_from_the_environment_stays_there() {
    let folder = Folder::with_variables(
        "argocd_enabled: true\nargocd_admin_password: \"{{ lookup('env', 'ARGO') }}\"",
    );

    let import = folder.import(&[]).exits(0);

    assert_eq!(hook(&import, "argocd-password")["secrets"], json!({"password": {"env": "ARGO"}}));
    assert!(!import.path("secrets").exists());
}
