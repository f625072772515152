use std::fs;
use std::process::Command;

use crate::rig::Rig;
use crate::support::depot::{self, Depot};
use crate::support::{eventually, part, run, yaml_documents};

#[test]
#[ignore = "`tests/run slow` runs it"]
fn a_blank_host_joins_with_only_its_user_data_and_plan_leaves_it_alone() {
    let rig = Rig::up(&["cp1", "w1"]);
    let _depot = Depot::up(&rig.path(""), |program| rig.outside(program));
    let group = r#"
        self_joining = true
        override = ["sources", "images"]
        labels = { "node-role.kubernetes.io/worker" = "", "example.com/rack" = "r1" }
        taints = ["example.com/spot=yes:NoSchedule"]
        kubelet.max_pods = 77
        dns.search = ["pool.example.org"]"#;
    rig.set(&format!("[groups.pool]\nsources.mirror = '{}'{group}", depot::WEB));
    rig.unset("/hosts", "w1");
    rig.kprov("apply").exits(0).omits("warning: inventory");

    let cloud = rig.kprov("user-data --group pool --endpoint= --no-ca --ttl 2s").exits(0);
    fs::write(rig.path("user-data"), &cloud.stdout).unwrap();
    let mut schema = Command::new("python3");
    schema.args(["-m", "cloudinit.cmd.main", "schema", "--config-file"]).arg(rig.path("user-data"));
    run(schema.env("PYTHONPATH", part("depot/cloud-init"))).exits(0).says("Valid");
    let files = yaml_documents(&cloud.stdout)[0]["write_files"].to_string();
    assert!(files.contains("caCertHashes") && files.contains("api.test.internal:6443"), "{files}");
    assert!(!files.contains("certificateKey") && !files.contains("node-role"), "{files}");
    cloud.says("left out: node-role.kubernetes.io/worker").says("The token expires at");
    eventually("status warns", || {
        rig.kprov("status").all().contains("the token in the user-data of the group pool")
    });

    let values = rig.kprov("user-data --group pool --format shell --output json").exits(0).json();
    let script = values["user_data"].as_str().unwrap();
    assert!(script.len() < 14_000, "{} bytes leave no room for a registry and its CA", script.len());
    assert!(script.contains(values["ca_base64"].as_str().unwrap()));
    assert!(
        values.as_object().unwrap().values().all(|value| value.as_str().is_some_and(|text| !text.is_empty()))
    );
    rig.on("w1", script);

    let node = rig.kubectl("get node w1 -o json");
    assert!(node.contains("example.com/rack") && node.contains("example.com/spot"), "{node}");
    assert!(rig.on("w1", "cat /var/lib/kubelet/config.yaml").contains("maxPods: 77"));
    assert_eq!(rig.on("w1", "grep ^search /etc/resolv.conf"), "search corp.example pool.example.org");
    rig.kprov("plan --exit-code").exits(0).omits("w1");
    rig.kprov("status").exits(0).says("group pool").omits("the token");
}
