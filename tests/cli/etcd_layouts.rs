use crate::project::Project;

const HOSTS: &str = "cluster = { name = 'a', kubernetes = '1.34.3', etcd.deployment = 'DEPLOYMENT' }
hosts.cp1 = { address = '192.0.2.1', roles = ['control-plane', 'etcd'] }
hosts.cp2 = { address = '192.0.2.2', roles = ['control-plane'] }
hosts.w1 = { address = '192.0.2.3', roles = ['worker', 'etcd'] }
hosts.e1 = { address = '192.0.2.4', roles = ['etcd'] }";

#[test]
fn the_members_of_etcd_are_exactly_the_hosts_with_its_role() {
    let project = Project::exactly(HOSTS.replace("DEPLOYMENT", "host"));

    let endpoints = &project.kubeadm("cp1")[1]["etcd"]["external"]["endpoints"];

    assert_eq!(*endpoints, serde_json::json!([1, 3, 4].map(|last| format!("https://192.0.2.{last}:2379"))));
}

#[test]
fn a_member_beside_another_role_needs_etcd_as_a_service() {
    let project = Project::exactly(HOSTS.replace("DEPLOYMENT", "pod"));

    project.kprov("check").exits(2).says("w1: as a pod, etcd runs on every control plane").says("\"host\"");
}

#[test]
fn the_role_on_every_control_plane_and_no_other_host_is_the_default_layout() {
    let first_two = HOSTS.lines().take(2).collect::<Vec<_>>().join("\n");
    let project = Project::exactly(first_two.replace("DEPLOYMENT", "pod"));

    assert_eq!(project.kubeadm("cp1")[1]["etcd"]["local"]["dataDir"], "/var/lib/etcd");
}
