use std::fs;

use crate::rig::Rig;

/// Settings that hook a playbook to each of `hooks`, which notes the hook's name and what `probe` prints in /hooked.
pub fn noting(rig: &Rig, hooks: &[&str], probe: &str) -> String {
    let setting = |hook: &&str| {
        let command = format!(
            "run = 'echo {hook} $({probe}) >>/hooked; test ! -e /fail-{hook}', unless = 'grep {hook} /hooked && test ! -e /fail-{hook}'"
        );
        let book = format!("tasks = [{{ name = 'note', resource = {{ kind = 'command', {command} }} }}]");
        fs::write(rig.path(&format!("{hook}.toml")), book).unwrap();
        format!("all.hooks.{hook} = ['{hook}.toml']\n")
    };
    hooks.iter().map(setting).collect()
}

#[test]
#[ignore = "`tests/run slow` runs it"]
fn hooks_run_around_preparation_join_and_removal_and_a_playbook_drains_and_uncordons() {
    let rig = Rig::up(&["cp1", "w1"]);
    let hooks =
        ["before_prepare", "after_prepare", "before_join", "after_join", "before_reset", "after_reset"];
    rig.set(&noting(
        &rig,
        &hooks,
        "ls -d /usr/local/bin/kubeadm /etc/kubernetes/kubelet.conf | xargs -rn1 basename",
    ));
    rig.on("w1", "touch /fail-after_join");

    rig.kprov("apply").exits(1).says("w1: after_join/note: failed");
    rig.on("w1", "rm /fail-after_join; sed -i /after_join/d /hooked");
    rig.kprov("apply").exits(0);
    rig.kprov("plan --exit-code").exits(0);

    let book = "hosts = 'workers'
        tasks = [{ name = 'drain', resource = { kind = 'drain' } }, { name = 'work', resource = { kind = 'command', run = 'ls /mended' } }]";
    fs::write(rig.path("book.toml"), book).unwrap();
    let cordon = || rig.kubectl("get node w1 -o jsonpath={.spec.unschedulable}");
    rig.kprov("run book.toml").exits(2).says("Drains w1").says("--yes");
    rig.kprov("run book.toml --yes").exits(1);
    assert_eq!(cordon(), "true");
    rig.kprov("plan").exits(0).says("w1: a playbook was cut off");
    rig.on("w1", "touch /mended");
    rig.kprov("run book.toml --yes").exits(0);
    assert_eq!(cordon(), "");

    rig.kprov("remove w1").exits(2).says("[before_reset/note]").says("[after_reset/note]");
    rig.kprov("remove w1 --yes").exits(0);
    let built = "before_prepare\nafter_prepare kubeadm\nbefore_join kubeadm\nafter_join kubelet.conf kubeadm";
    assert_eq!(rig.on("cp1", "cat /hooked"), built);
    assert_eq!(
        rig.on("w1", "cat /hooked"),
        format!("{built}\nbefore_reset kubelet.conf kubeadm\nafter_reset")
    );
}
