use crate::project::Project;

#[test]
fn a_host_with_cri_o_gets_its_socket_sandbox_image_and_registries_and_no_containerd() {
    let project = Project::with(
        "hosts.w1.runtime = 'cri-o'\ncluster.image_repository = 'r.test/k8s'\n[all.registries]\n\
         'docker.io'.mirrors = ['https://b.test/v2/hub', 'http://a.test:5000']\n'b.test' = { username = 'ops', password = 'open sesame' }",
    );

    let join = project.kubeadm("w1").remove(0);

    let file =
        |path: &str| toml::from_str::<serde_json::Value>(&project.read(&format!("w1/etc/{path}"))).unwrap();
    assert_eq!(join["nodeRegistration"]["criSocket"], "unix:///run/crio/crio.sock");
    assert_eq!(
        file("crio/crio.conf.d/90-kprov.conf")["crio"]["image"]["pause_image"],
        "r.test/k8s/pause:3.10.1"
    );
    let mirrors = serde_json::json!([{"location": "b.test/hub", "insecure": false}, {"location": "a.test:5000", "insecure": true}]);
    assert_eq!(file("containers/registries.conf.d/90-kprov.conf")["registry"][1]["mirror"], mirrors);
    assert!(!project.path("w1/etc/containerd").exists());
    assert!(project.read("w1/etc/systemd/system/kubelet.service").contains("crio.service"));
}

#[test]
fn what_only_containerd_can_do_is_refused_with_cri_o() {
    let project = Project::with(
        "all.runtime = 'cri-o'\nall.images.archives = ['a.tar']\nall.containerd.version = '2.1.0'",
    );

    project
        .kprov("check")
        .exits(2)
        .says("images.archives works only with containerd")
        .says("containerd.version has no effect");
}
