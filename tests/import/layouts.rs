//! The hosts, groups and folders that people really have.

use serde_json::{Value, json};

use crate::folder::{Folder, HOSTS, Import};

fn of_each_host(import: &Import, key: &str) -> Value {
    let written = import.written();
    written["hosts"].as_object().unwrap().iter().map(|(name, host)| (name, host[key].clone())).collect()
}

#[test]
fn the_members_of_etcd_stay_where_they_are() {
    let nodes = "[kube_control_plane]\ncp1 ip=192.0.2.11\ncp2 ip=192.0.2.12\n[kube_node]\nw1 ip=192.0.2.21\n";
    let (plane, both) = (json!(["control-plane"]), json!(["control-plane", "etcd"]));
    for (etcd, roles) in [
        ("cp2\ncp1", json!({"cp1": plane, "cp2": plane, "w1": ["worker"]})),
        ("cp1\ncp2\nw1", json!({"cp1": both, "cp2": both, "w1": ["worker", "etcd"]})),
        ("cp2", json!({"cp1": plane, "cp2": both, "w1": ["worker"]})),
        (
            "cp1\nw1\ne1 ip=192.0.2.31",
            json!({"cp1": both, "cp2": plane, "w1": ["worker", "etcd"], "e1": ["etcd"]}),
        ),
        // kubeadm puts it on the control planes, whatever the group says.
        (
            "w1\n[all:vars]\netcd_deployment_type=kubeadm",
            json!({"cp1": plane, "cp2": plane, "w1": ["worker"]}),
        ),
        // kubespray makes a node of every host in k8s_cluster.
        (
            "e1 ip=192.0.2.31\n[k8s_cluster:children]\netcd",
            json!({"cp1": plane, "cp2": plane, "w1": ["worker"], "e1": ["worker", "etcd"]}),
        ),
    ] {
        let folder = Folder::with_hosts(&format!("{nodes}[etcd]\n{etcd}\n"));

        assert_eq!(of_each_host(&folder.import(&[]).exits(0), "roles"), roles, "{etcd}");
    }
}

#[test]
fn a_member_of_etcd_without_ip_gets_the_address_that_ansible_dials() {
    let nodes =
        "[kube_control_plane]\ncp1 ansible_host=192.0.2.11\n[kube_node]\nw1 ansible_host=192.0.2.21\n";
    for (etcd, addresses) in [
        ("cp1", json!({"cp1": "192.0.2.11", "w1": null})),
        ("w1", json!({"cp1": null, "w1": "192.0.2.21"})),
        ("e1 ansible_host=192.0.2.31", json!({"cp1": null, "w1": null, "e1": "192.0.2.31"})),
    ] {
        let folder = Folder::with_hosts(&format!("{nodes}[etcd]\n{etcd}\n"));

        let import = folder.import(&[]).exits(0);

        assert_eq!(of_each_host(&import, "address"), addresses);
        assert!(
            import.warns_of("so its `address` is its ansible_host")
                && !import.warns_of("needs its `address`")
        );
    }
}

#[test]
fn a_forwarded_or_loopback_address_is_no_nodes_own() {
    for hosts in ["a ansible_host=127.0.0.1", "a:2201 ansible_host=192.0.2.9\nb:2202 ansible_host=192.0.2.9"]
    {
        let folder = Folder::with_hosts(&format!(
            "[kube_control_plane]\n{hosts}\n[etcd:children]\nkube_control_plane\n"
        ));

        assert_eq!(of_each_host(&folder.import(&[]).exits(0), "address")["a"], Value::Null);
    }
}

#[test]
fn a_host_is_named_as_its_node_is() {
    let folder = Folder::with_hosts(
        "[kube_control_plane]\nMaster1\n[kube_node]\nw_1 kube_override_hostname=w1.example\n",
    );

    let import = folder.import(&[]).exits(0);

    assert_eq!(
        of_each_host(&import, "ssh"),
        json!({"master1": {"host": "Master1"}, "w1.example": {"host": "w_1"}})
    );
}

#[test]
fn a_folders_other_files_are_skipped_with_a_warning() {
    let plain = Folder::with_hosts(HOSTS).import(&[]).text();
    for (name, content) in [
        ("run.sh", &b"echo hello world"[..]),
        ("deploy", b"#!/bin/sh\nansible-playbook cluster.yml"),
        ("LICENSE", b"Apache\nLicensed under the terms below"),
        ("hosts.ini.j2", b"[kube_node]\nstale\n{% for host in hosts %}"),
        ("manifests/service.yaml", b"apiVersion: v1\nkind: Service\n---\nkind: Pod"),
        ("site.yml", b"- hosts: all\n  roles: [base]"),
        ("diagram.png", b"\x89PNG\0\xff"),
    ] {
        let folder = Folder::with_hosts(HOSTS);
        folder.write(&format!("in/{name}"), content);

        let import = folder.import(&[]).exits(0);

        assert_eq!(import.text(), plain, "{name}");
        assert!(
            import.warns_of(&format!("in/{name} is no inventory")) && !import.warns_of("has no role"),
            "{name}"
        );
    }
}

#[test]
fn a_broken_list_of_hosts_is_an_error_and_not_another_file() {
    for (name, text) in
        [("workers", "[kube_node]\nw3 oops"), ("more.ini", "w3 oops"), ("more.yml", "all:\n  hosts: {w3: [}")]
    {
        let folder = Folder::with_hosts(HOSTS);
        folder.write(&format!("in/{name}"), text);

        folder.import(&[]).exits(2).ran.says(&format!("in/{name}:"));
    }
}

#[test]
fn ini_in_a_file_that_is_named_as_yaml_is_read_as_ansible_reads_it() {
    let folder = Folder::empty();
    folder.write("in/hosts.yaml", HOSTS);

    folder.ansible("ansible-inventory", &["-i", "in", "--graph"]).says("w2");
    assert_eq!(folder.import(&[]).exits(0).text(), Folder::with_hosts(HOSTS).import(&[]).text());
}
