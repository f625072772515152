use std::fs;

use serde_json::Value;

use crate::rig::Rig;
use crate::support::{KPROV, run};

const PLAYBOOK: &str = r#"tasks = [
    { name = "slow", hosts = "w1", resource = { kind = "command", run = "sleep 2" } },
    { name = "aside", hosts = "cp1", after = [], resource = { kind = "command", run = "true" } },
    { name = "last", hosts = "cp1", after = [], after_all = ["slow"], resource = { kind = "command", run = "sleep 1; false" } },
]"#;

#[test]
fn a_failed_run_too_prints_its_critical_path_and_writes_its_trace() {
    let rig = Rig::up(&["cp1", "w1"]);
    fs::write(rig.path("book.toml"), PLAYBOOK).unwrap();

    let ran = rig.kprov("run book.toml --timings --trace trace.json").exits(1);

    let path = ran.stderr.split_once("Critical path").unwrap().1;
    assert!(path.split_once("w1   slow\n").unwrap().1.contains("cp1  last\n"), "{path}");
    let trace: Value = serde_json::from_slice(&fs::read(rig.path("trace.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name: &str| {
        events.iter().find(|event| event["name"] == name || event["args"]["name"] == name).unwrap()
    };
    let [slow, last] =
        ["slow", "last"].map(|name| ["ts", "dur"].map(|key| named(name)[key].as_u64().unwrap()));
    assert!(slow[1] >= 2_000_000 && slow[0] + slow[1] <= last[0]);
    assert_eq!((&named("slow")["pid"], &named("aside")["pid"]), (&named("w1")["pid"], &named("cp1")["pid"]));
    rig.kprov("exec --trace trace.json -- true").exits(0);
    rig.kprov("exec --trace book.toml -- true").exits(2).says("is not a trace");
}

#[test]
fn a_low_limit_on_open_files_is_raised() {
    let rig = Rig::up(&["cp1"]);
    let worker = |index| format!("hosts.w{index} = {{ ssh.host = '192.0.2.11', roles = ['worker'] }}\n");
    rig.set(&(0..30).map(worker).collect::<String>());

    let ran = run(rig.outside("prlimit").args([
        "--nofile=20:1024",
        KPROV,
        "exec",
        "inventory.toml",
        "--",
        "sleep 1; echo up",
    ]));

    assert_eq!(ran.exits(0).stdout.matches("| up").count(), 31);
}
