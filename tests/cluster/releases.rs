//! Older releases of Kubernetes. Those that need crictl are in `upstream`.

use crate::lab::{Lab, at_release};
use crate::support::{merged, version_of};

pub fn upgrade_through(lab: &Lab, versions: &[&str], settings: &str) {
    let own =
        format!("cluster.encrypt_secrets = true\nall.containerd.version = '{}'", version_of("containerd1"));
    for (step, version) in versions.iter().enumerate() {
        lab.set(&merged(&merged(&at_release(version), &own), settings));

        lab.kprov("apply --yes").exits(0).says(&format!("w1: {version}, no taints")).says("ok      service");

        lab.kubectl(&format!("create secret generic of-{step} --from-literal version={version}"));
        let kept = lab.kubectl(r#"get secrets --field-selector type=Opaque -o go-template='{{range .items}}{{.data.version | base64decode}} {{end}}'"#);
        assert_eq!(kept, versions[..=step].join(" "));
        assert!(lab.kubectl("get --raw /version").contains(&format!("v{version}")));
    }
    lab.kprov("plan --exit-code").exits(0);
}

#[test]
fn a_cluster_goes_from_1_32_to_1_34_a_minor_at_a_time_and_keeps_its_data() {
    upgrade_through(&Lab::bare(&["plain", "plain"]), &["1.32.3", "1.33.4", "1.34.3"], "");
}
