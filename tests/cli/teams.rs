//! What lets several people and several clusters share kprov, as far as it needs no host.

use crate::project::Project;

#[test]
fn an_inventory_that_requires_a_newer_kprov_says_only_that() {
    let project = Project::with("requires = '>=99.1'\ncluster.key_of_a_later_kprov = true");

    project
        .kprov("check")
        .exits(2)
        .says(&format!("{}: the inventory requires kprov >=99.1", project.place_of("requires")))
        .omits("unknown key");
    project.write("shared.toml", "requires = '>=99'");
    project.set("requires = '>=0.1'\ninclude = ['shared.toml']");
    project.kprov("check").exits(2).says("shared.toml:1: the inventory requires kprov >=99");
    project.set("requires = 'newest'");
    project.kprov("check").exits(2).says("is not a range of versions");
    project.set("requires = '>=0.1'");
    project.kprov("check").exits(0);
}

#[test]
fn every_command_that_changes_hosts_takes_a_message() {
    let project = Project::with("");
    let commands =
        "apply,adopt,remove,reset,run,certs renew,certs rotate-ca,keys rotate,etcd restore,etcd defrag";

    for command in commands.split(',') {
        project.bare(&format!("{command} --help")).exits(0).says("--message <TEXT>");
    }
    project.kprov(&format!("apply --message {}", "x".repeat(2001))).exits(2).says("at most 2000");
}

#[test]
fn each_of_several_inventories_has_its_own_errors() {
    let project = Project::exactly("");

    let result = project.bare("status a.toml b.toml --output json").exits(2).json();

    for (index, name) in ["a.toml", "b.toml"].into_iter().enumerate() {
        let own = &result["clusters"][index];
        assert_eq!((own["inventory"].as_str(), own["errors"].as_array().unwrap().len()), (Some(name), 1));
        assert!(own["errors"][0]["message"].as_str().unwrap().contains(name));
    }
    assert_eq!(result["ok"], false);
    let metrics = project.bare("doctor a.toml b.toml --output prometheus").exits(2);
    assert_eq!(metrics.stdout.matches("# TYPE kprov_up ").count(), 1);
    metrics.says(
        "kprov_up{inventory=\"a.toml\",cluster=\"\"} 0\nkprov_up{inventory=\"b.toml\",cluster=\"\"} 0\n",
    );
    project.bare("doctor a.toml b.toml --timings").exits(2).says("cannot be used with");
}
