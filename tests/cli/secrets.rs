//! Secrets from a command, and files that are still encrypted.

use crate::project::Project;

#[test]
fn no_command_that_reaches_no_host_runs_a_secrets_command() {
    let secret = "{ command = ['touch', 'ran'] }";
    let project = Project::with(&format!(
        "all = {{ proxy.https = {secret}, ssh.password = {secret}, registries.'r.example' = {{ username = 'me', password = {secret} }} }}
        addons.app = {{ manifest = 'app.yaml', secrets.A = {secret} }}"
    ));
    project.write("app.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: '${A}'}}");

    for command in ["check", "show", "graph", "explain w1 proxy", "render --host cp1 --root cp1"] {
        project.kprov(command).exits(0).omits("touch");
    }

    assert!(!project.path("ran").exists());
}

#[test]
fn a_command_is_a_list_of_words() {
    for command in ["'sops -d secret.yaml'", "[]", "['sops', 1]"] {
        Project::with(&format!("all.ssh.password.command = {command}"))
            .kprov("check")
            .exits(2)
            .says("no shell reads it");
    }
}

#[test]
fn a_manifest_or_values_file_that_is_still_encrypted_is_refused() {
    let sops = "sops: {mac: 'ENC[AES256_GCM,data:bWFj,type:str]', version: 3.9.0}";
    let secret = format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\ndata: {{a: 'ENC[AES256_GCM,data:YQ==]'}}\n{sops}"
    );
    let project = Project::with("addons.app.manifest = 'app.yaml'");

    for text in [&secret, "$ANSIBLE_VAULT;1.1;AES256\n6162\n", "-----BEGIN AGE ENCRYPTED FILE-----\nYQ==\n"] {
        project.write("app.yaml", text);
        project.kprov("check").exits(2).says("app.yaml is still encrypted");
    }
    project.write("app.yaml", secret.replace("kind: Secret", "kind: SopsSecret"));
    project.kprov("check").exits(0);

    project.set("addons.metrics-server.values_files = ['app.yaml']");
    project.write("app.yaml", sops);
    project.kprov("check").exits(2).says("app.yaml is still encrypted");
}
