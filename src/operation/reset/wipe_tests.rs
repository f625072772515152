//! Facts in, changes out: what a wipe deletes, keeps and hands on.

use std::rc::Rc;

use super::wipe::EtcdData::{self, DeletedEverywhere, DeletedHere, SetAside};
use super::wipe::stages;
use crate::facts::fixture::Fixture;
use crate::facts::{HostState, paths};
use crate::kubeadm::encryption::Encryption;
use crate::resource::Need;
use crate::resource::decision_fixture::{decides, look, milestones, verdict, warnings};

const HOSTS: [&str; 4] = ["cp1", "cp2", "cp3", "w1"];

/// What becomes of the first of `hosts`, which are all wiped.
fn wiped(hosts: &[&str], data: EtcdData, edit: impl Fn(&mut Fixture)) -> String {
    let mut cluster = Fixture::of(&HOSTS);
    HOSTS.iter().for_each(|host| cluster.put(host, paths::FORMAT, "2"));
    edit(&mut cluster);
    let survey = cluster.survey(&HOSTS);
    let tasks = stages(&survey, hosts.iter().map(|host| (look(&survey, host).0, data))).unwrap();
    let declared = tasks[1][0].resource.as_ref().unwrap();
    let (machine, seen) = look(&survey, hosts[0]);
    let resource = declared.on(machine, &|| Encryption::new(&survey).map(Rc::new)).unwrap();
    let marks = [
        ("\ndismantle '/var/backups/kprov/replaced-", "sets aside"),
        ("\nreceive_backups '", "backups"),
        ("dns_addresses=", "cleans up after kubespray"),
        ("containerd_data=", "wipes"),
    ];
    verdict(resource.map_or(Ok(Need::Nothing), |resource| resource.need(&seen)), |change| {
        let warned = warnings(change, &["last copy", "another CA", "its backups"]);
        [milestones(change, &marks), vec![warned]].concat()
    })
}

fn with_backups(host: &str) -> impl Fn(&mut Fixture) {
    move |cluster| cluster.facts.get_mut(host).unwrap().has.backups = true
}

#[test]
fn a_host_that_kprov_never_changed_is_not_wiped_and_an_adopted_one_loses_more() {
    decides([
        (wiped(&["w1"], DeletedHere, |_| ()), "wipes"),
        (wiped(&["w1"], DeletedHere, |cluster| cluster.reinstall("w1")), "nothing"),
        (
            wiped(&["w1"], DeletedHere, |cluster| cluster.put("w1", paths::ADOPTED, "")),
            "cleans up after kubespray; wipes",
        ),
    ]);
}

#[test]
fn backups_go_to_a_control_plane_that_stays_before_the_files_are_removed() {
    decides([
        (wiped(&["cp2"], DeletedHere, |_| ()), "backups on cp1; wipes"),
        (wiped(&["cp2"], DeletedHere, with_backups("cp2")), "backups on cp1; wipes; warns: its backups"),
        (wiped(&["cp2", "cp1"], DeletedHere, |_| ()), "backups on cp3; wipes"),
        (wiped(&["cp1"], DeletedHere, |cluster| cluster.reinstall("cp2")), "backups on cp3; wipes"),
        (wiped(&["w1"], DeletedHere, with_backups("w1")), "backups on cp1; wipes; warns: its backups"),
    ]);
}

#[test]
fn the_last_copy_of_the_keys_is_warned_of_and_another_clusters_are_set_aside() {
    let is_blank = |cluster: &mut Fixture| cluster.facts.get_mut("cp2").unwrap().state = HostState::Blank;
    decides([
        (wiped(&HOSTS, DeletedEverywhere, with_backups("cp1")), "wipes; warns: last copy"),
        (wiped(&["w1"], DeletedEverywhere, |_| ()), "wipes"),
        (wiped(&["cp2"], DeletedEverywhere, is_blank), "wipes"),
        (wiped(&["cp2"], SetAside, with_backups("cp2")), "sets aside; wipes; warns: another CA"),
    ]);
}
