use std::collections::BTreeSet;

use super::converge;
use crate::rig::Rig;

const BRIDGE: &str = "network.plugin = 'bridge'";
/// A test host cannot set the kernel's global parameters.
const HARDENED: &str = "override = ['all.kernel.sysctls']
    cluster.hardening = 'cis'
    all.patches = [{ target = 'kubelet', merge.protectKernelDefaults = false }]";

fn controls(rig: &Rig, host: &str, verdict: &str) -> BTreeSet<String> {
    let printed = rig.on(host, include_str!("../../support/cis_controls.sh"));
    printed.lines().filter_map(|line| line.strip_suffix(verdict)).map(|number| number.trim().into()).collect()
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn each_control_that_the_docs_call_met_holds_once_a_cluster_is_hardened_and_removing_the_key_undoes_it() {
    let page = include_str!("../../../docs/hardening.md");
    let table = page.split("\n## ").nth(1).unwrap().lines().filter(|line| line.starts_with('|'));
    let is_number = |word: &&str| word.starts_with(char::is_numeric);
    let met: BTreeSet<String> =
        table.flat_map(|row| row.split([' ', ','])).filter(is_number).map(Into::into).collect();
    let rig = Rig::built(&["cp1", "w1"], BRIDGE);
    let failed = || ["cp1", "w1"].map(|host| controls(&rig, host, "FAILED"));
    let plain = failed();
    assert!(plain[0].contains("1.2.15") && plain[1].contains("4.1.9"), "{plain:?}");

    converge(&rig, &format!("{BRIDGE}\n{HARDENED}"));

    assert_eq!(failed(), [BTreeSet::new(), BTreeSet::new()]);
    assert_eq!(controls(&rig, "cp1", "ok"), met);
    rig.kprov("verify").exits(0);

    converge(&rig, BRIDGE);
    assert!(rig.arguments_of("cp1", "kube-apiserver").contains("encryption-provider-config"));
    converge(&rig, &format!("{BRIDGE}\ncluster.encrypt_secrets = false"));
    assert_eq!(failed(), plain);
}
