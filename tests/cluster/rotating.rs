//! Every CA and both keys are rotated under the test workload, which may lose only calls to the API.

use crate::availability::THREE;
use crate::day_two::SECOND_WORKER;
use crate::lab::Lab;
use crate::support::{eventually, merged};
use crate::workload::{Loss, Workload};

const WORKERS: [u8; 2] = [2, 3];

fn built(settings: &str) -> Lab {
    let lab = Lab::bare(&["plain"; 3]);
    lab.set(&merged(settings, "cluster.encrypt_secrets = true"));
    lab.kprov("apply").exits(0);
    lab.kubectl("create secret generic kept --from-literal word=swordfish");
    lab
}

/// Prints for how long the API was down, for docs/performance.md.
fn under_workload(lab: &Lab, what: &str, work: impl FnOnce()) {
    let workload = Workload::start(lab, &WORKERS);
    work();
    let losses = workload.losses();
    println!("=== the API was down for {} s: {what}", losses.api_downtime());
    losses.are_within(&[Loss::ApiCalls]);
}

fn rotate_everything(lab: &Lab) {
    let stage = |command: &str, status, warning: &str| {
        under_workload(lab, command, || drop(lab.kprov(command).exits(status).says("ok      dns-service")));
        lab.kprov("doctor").exits(3).says(warning).omits("error:");
    };
    stage("certs rotate-ca --yes --to trust", 0, "at the stage `trust`");
    stage("certs rotate-ca --yes --to reissue", 0, "at the stage `reissue`");
    lab.kprov("certs rotate-ca --yes").exits(1).says("shop/").omits("kube-system/");
    // The workload's client does not check the API's certificate, so its pods can run on.
    stage("certs rotate-ca --yes --to distrust --allow-breakage", 0, "no backup");
    stage("keys rotate encryption --yes", 0, "no backup");
    stage("keys rotate service-account --yes", 3, "keys rotate");

    // In place of the hour in which the kubelets renew its tokens.
    lab.kubectl("-n shop delete pods -l app=client");
    stage("keys rotate service-account --yes --now", 0, "no backup");

    lab.kprov("etcd backup --out backup.tar").exits(0);
    lab.kprov("doctor").exits(0);
    lab.kprov("verify").exits(0);
    assert_eq!(lab.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d"), "swordfish");
}

#[test]
fn every_ca_and_key_is_rotated_on_one_control_plane_and_no_call_to_the_service_fails() {
    let lab = built(SECOND_WORKER);
    under_workload(&lab, "a plain restart of etcd and the API server", || {
        lab.on(1, "pkill -x etcd; pkill -9 -x kube-apiserver; sleep 2");
        let ready = "kubectl --kubeconfig /etc/kubernetes/admin.conf get --raw /readyz";
        eventually("the API is back", || lab.try_on(1, ready).status == 0);
    });

    rotate_everything(&lab);
}

#[test]
fn every_ca_and_key_is_rotated_on_three_control_planes_and_no_call_to_the_service_fails() {
    rotate_everything(&built(THREE));
}
