use crate::project::Project;

#[test]
fn the_table_has_the_version_that_a_new_host_gets() {
    let project = Project::with("cluster.kubernetes = '1.30.3'\nall.runtime = 'cri-o'");

    let table = project.bare("versions 1.30 --output json").exits(0).json();

    assert_eq!(table["components"]["crio"]["kubernetes"]["1.30"]["default"], "1.30.14");
    project.kprov("explain w1 crio.version").exits(0).says("1.30.14");
    project.bare("versions").exits(0).says("1.24-1.28").says("RELEASES.md");
    project.bare("versions 1.12").exits(2).says("kprov knows 1.24 to");
}

#[test]
fn a_pair_that_is_known_not_to_work_is_refused_and_an_unsupported_one_draws_a_warning() {
    for (minor, settings, status, message) in [
        (38, "all.containerd.version = '1.7.34'", 2, "containerd 1.7.34 does not work with Kubernetes 1.38"),
        (30, "all.containerd.version = '1.5.9'", 2, "set containerd.version = \"2."),
        (37, "all.containerd.version = '1.6.20'", 0, "upstream does not support containerd 1.6.20"),
        (36, "cluster.etcd.image_tag = '3.5.21-0'", 2, "etcd 3.5.21 does not work"),
        (29, "addons.cert-manager.version = '1.21.1'", 2, "selectableFields"),
        (28, "network.plugin = 'kube-ovn'", 2, "needs Kubernetes 1.29"),
        (24, "network = { plugin = 'calico', version = '3.31.7' }", 0, "set network.version = \"3.26.5\""),
        (26, "network = { plugin = 'calico', kube_proxy.enabled = false }", 2, "from Calico 3.28 on"),
        (34, "all = { runtime = 'cri-o', crio.version = '1.32.1' }", 0, "made for Kubernetes 1.32"),
    ] {
        let project = Project::with(&format!("cluster.kubernetes = '1.{minor}.0'\n{settings}"));

        project.kprov("check").exits(status).says("inventory.toml:").says(message);
    }
}
