//! Names, CAs and credential providers on a host, and the settings of CoreDNS.

use serde_json::json;

use crate::project::Project;
use crate::support::yaml_documents;

#[test]
fn listed_names_join_other_peoples_in_etc_hosts_and_leave_again() {
    let project = Project::with("all.dns.hosts.'nas.example' = ['192.0.2.70', '2001:db8::70']");
    project.write("w1/etc/hosts", "192.0.2.9 theirs\n");

    project.render("w1").exits(0);

    assert!(project.read("w1/etc/hosts").contains("192.0.2.70 nas.example\n2001:db8::70 nas.example\n"));
    project.set("");
    project.render("w1").exits(0);
    let hosts = project.read("w1/etc/hosts");
    assert!(hosts.starts_with("192.0.2.9 theirs\n") && !hosts.contains("nas"), "{hosts}");
}

#[test]
fn a_credential_provider_reaches_the_kubelet_with_its_file() {
    let project = Project::with(
        "hosts.w1.kubelet.credential_providers.helper = { images = ['*.registry.example:5000/team'], args = ['get'], env.PROFILE = 'a b' }",
    );

    project.render("w1").exits(0);

    let file = "/etc/kubernetes/kprov/credential-providers.yaml";
    let unit = project.read("w1/etc/systemd/system/kubelet.service.d/10-kubeadm.conf");
    assert!(
        unit.contains(&format!("provider-config={file}")) && unit.contains("provider-bin-dir=/usr/local/bin")
    );
    assert_eq!(
        yaml_documents(&project.read(&format!("w1{file}")))[0]["providers"],
        json!([{
            "name": "helper", "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "defaultCacheDuration": "10m",
            "matchImages": ["*.registry.example:5000/team"], "args": ["get"], "env": [{"name": "PROFILE", "value": "a b"}],
        }])
    );
}

#[test]
fn a_trusted_ca_is_written_once_and_never_with_its_key() {
    let project = Project::with("all.trusted_cas = ['ca.crt']\nhosts.w1.trusted_cas = ['copy.crt']");
    project.make_ca("ca");
    project.write("copy.crt", format!("Our CA\n{}", project.read("ca.crt")));

    project.render("w1").exits(0);

    assert_eq!(project.read("w1/etc/kubernetes/kprov/trusted-cas.pem"), project.read("ca.crt"));
    project.write("copy.crt", project.read("ca.crt") + &project.read("ca.key"));
    project.kprov("check").exits(2).says("copy.crt must hold certificates in PEM, and nothing else");
}

#[test]
fn a_digest_of_coredns_reaches_kubeadm() {
    let tag = format!("v1.12.1@sha256:{}", "5e".repeat(32));
    let project = Project::with(&format!("cluster.coredns.image_tag = '{tag}'"));

    assert_eq!(project.kubeadm("cp1")[1]["dns"]["imageTag"], tag);
}

#[test]
fn settings_that_could_not_work_are_refused() {
    for (settings, message) in [
        ("all.dns.hosts.'a.example' = []", "has no address"),
        ("all.dns.hosts.'api.test.internal' = ['192.0.2.1']", "kprov writes the lines"),
        ("all.annotations.'kprov/owned' = ''", "is kprov's own"),
        ("all.kubelet.credential_providers.a.args = ['get']", "is for no image"),
        ("all.kubelet.credential_providers.a.images = ['r.example/*']", "not a valid image pattern"),
        ("cluster.coredns.image_tag = 'v1@sha256:12'", "not a valid image tag"),
        ("cluster.coredns.plugins = [\"log\\n}\\nother.example {\"]", "not a valid part of a Corefile"),
        ("cluster.coredns.plugins = [\"log\\ncache 5\"]", "the plugin cache"),
        ("cluster.coredns.tolerations = [{ effect = 'NoSchedule' }]", "a toleration has a key"),
        ("cluster.coredns.resources.requests.memory = '200Mi'", "its limit is 170Mi"),
        ("cluster.coredns.resources.limits.cpu = 'lots'", "is no quantity"),
    ] {
        Project::with(settings).kprov("check").exits(2).says(message);
    }
}
