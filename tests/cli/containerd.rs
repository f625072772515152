use std::process::Command;

use serde_json::Value;

use crate::project::Project;
use crate::support::{part, run, version_of};

const CRI: &str = "io.containerd.grpc.v1.cri";
const CONFIG: &str = "w1/etc/containerd/config.toml";

fn with_containerd(major: u8, settings: &str) -> Project {
    Project::with(&format!(
        "all.containerd.version = '{}'\n{settings}",
        version_of(&format!("containerd{major}"))
    ))
}

/// The `plugins` of what the real containerd makes of w1's rendered file.
fn dump(project: &Project, major: u8) -> Value {
    project.render("w1").exits(0);
    let program = part(if major == 1 { "runtime/usr/bin/containerd" } else { "runtime2/usr/bin/containerd" });
    let dumped =
        run(Command::new(program).arg("--config").arg(project.path(CONFIG)).args(["config", "dump"]));
    toml::from_str::<Value>(&dumped.exits(0).omits("Ignoring unknown key").stdout).unwrap()["plugins"].take()
}

const WITH_GPU: &str = r#"version = 2
imports = ["conf.d/*.toml"]
# Tuned by hand.
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.gpu]
runtime_type = "io.containerd.runc.v2"
"#;

#[test]
fn a_new_sandbox_image_keeps_the_other_cri_settings() {
    let project = with_containerd(1, "all.containerd.sandbox_image = 'registry.example.com/pause:9'");
    project.write(CONFIG, WITH_GPU);

    let cri = &dump(&project, 1)[CRI];

    assert_eq!(cri["sandbox_image"], "registry.example.com/pause:9");
    assert_eq!(cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], true);
    assert_eq!(cri["containerd"]["runtimes"]["gpu"]["runtime_type"], "io.containerd.runc.v2");
    assert!(project.read(CONFIG).contains("# Tuned by hand."));
}

#[test]
fn a_drop_in_that_masks_a_setting_is_named() {
    let project = with_containerd(1, "");
    project.write(CONFIG, WITH_GPU);
    project.write(
        "w1/etc/containerd/conf.d/theirs.toml",
        format!("version = 2\n[plugins.'{CRI}']\nenable_cdi = true\n"),
    );

    project.render("w1").exits(2).says("/etc/containerd/conf.d/theirs.toml masks");

    assert_eq!(project.read(CONFIG), WITH_GPU);
}

#[test]
fn the_sandbox_image_follows_the_image_repository_under_each_config_version() {
    let repository = "cluster.image_repository = 'registry.example.com/k8s'";
    let (old, new, old_file) =
        (with_containerd(1, repository), with_containerd(2, repository), with_containerd(2, repository));
    old_file.write(CONFIG, "version = 2\n");

    let pause = "registry.example.com/k8s/pause:3.10.1";
    assert_eq!(dump(&old, 1)[CRI]["sandbox_image"], pause);
    assert_eq!(dump(&new, 2)["io.containerd.cri.v1.images"]["pinned_images"]["sandbox"], pause);
    assert_eq!(dump(&old_file, 2)["io.containerd.cri.v1.images"]["pinned_images"]["sandbox"], pause);
}

#[test]
fn inline_mirrors_are_carried_over_and_never_stand_beside_config_path() {
    let project =
        with_containerd(1, "all.registries.'docker.io'.mirrors = ['https://mirror.example.com:5000']");
    project.write(
        CONFIG,
        format!(
            "version = 2\n[plugins.'{CRI}'.registry.mirrors.'quay.io']\nendpoint = ['https://old.example']\n"
        ),
    );

    let registry = &dump(&project, 1)[CRI]["registry"];

    assert_eq!(registry["config_path"], "/etc/containerd/certs.d");
    assert!(!project.read(CONFIG).contains("mirrors"));
    assert!(project.read("w1/etc/containerd/certs.d/quay.io/hosts.toml").contains("https://old.example"));
    assert!(
        project
            .read("w1/etc/containerd/certs.d/docker.io/hosts.toml")
            .contains("https://mirror.example.com:5000")
    );
}

#[test]
fn extra_runtimes_and_patches_reach_containerd_and_leave_when_dropped() {
    let settings = r#"all.containerd.runtimes = { nvidia = {}, kata = {}, gvisor = {} }
        all.containerd.default_runtime = "nvidia"
        all.patches = [{ target = "containerd", merge = { debug.level = "warn" } }]"#;
    let project = with_containerd(2, settings);

    let loaded = &dump(&project, 2)["io.containerd.cri.v1.runtime"]["containerd"];

    assert_eq!(loaded["default_runtime_name"], "nvidia");
    assert_eq!(loaded["runtimes"]["nvidia"]["options"]["BinaryName"], "/usr/bin/nvidia-container-runtime");
    assert_eq!(loaded["runtimes"]["kata"]["runtime_type"], "io.containerd.kata.v2");
    assert_eq!(loaded["runtimes"]["gvisor"]["runtime_type"], "io.containerd.runsc.v1");
    assert!(project.read(CONFIG).contains("level = \"warn\""));

    project.set("");
    project.render("w1").exits(0);
    assert!(["nvidia", "kata", "debug"].iter().all(|word| !project.read(CONFIG).contains(word)));
}

#[test]
fn a_proxy_with_odd_characters_stays_one_value_in_a_private_file() {
    let project = Project::with(r#"all.proxy.https = 'http://me:50%"x\y@proxy:3128'"#);
    let path = "w1/etc/systemd/system/containerd.service.d/kprov-proxy.conf";

    project.render("w1").exits(0);

    assert!(project.read(path).contains(r#"Environment="HTTPS_PROXY=http://me:50%%\"x\\y@proxy:3128""#));
    assert!(project.read(path).contains("10.96.0.0/16"));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&project.path(path).metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn the_vip_and_every_host_are_reached_without_the_proxy() {
    let settings = "all.proxy.https = 'http://proxy.example:3128'\ncluster.virtual_ip.address = '192.0.2.99'";
    let project = Project::with(settings);

    project.render("w1").exits(0);

    let drop_in = project.read("w1/etc/systemd/system/containerd.service.d/kprov-proxy.conf");
    let direct: Vec<&str> = drop_in.split(['=', ',']).collect();
    assert!(
        ["11", "21", "22", "99"].iter().all(|last| direct.contains(&&*format!("192.0.2.{last}"))),
        "{drop_in}"
    );
}

fn written(project: &Project) -> Value {
    project.render("w1").exits(0);
    toml::from_str(&project.read(CONFIG)).unwrap()
}

const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const IMAGES: &str = "io.containerd.cri.v1.images";
const OF_VERSION_2: &str = r#"[[all.patches]]
target = "containerd"
[all.patches.merge.plugins."io.containerd.grpc.v1.cri"]
max_container_log_line_size = 4096
max_concurrent_downloads = 7
containerd.snapshotter = "native"
stream_server_port = "10010"
"#;
const OF_VERSION_3: &str = r#"[[all.patches]]
target = "containerd"
merge.plugins."io.containerd.cri.v1.images" = { max_concurrent_downloads = 7, snapshotter = "native" }
merge.plugins."io.containerd.grpc.v1.cri".stream_server_port = "10010"
[[all.patches]]
target = "containerd"
json = [{ op = "add", path = "/plugins/io.containerd.cri.v1.runtime/max_container_log_line_size", value = 4096 }]
"#;

#[test]
fn a_patch_reaches_containerd_whichever_version_it_and_the_file_are_written_for() {
    for patches in [OF_VERSION_2, OF_VERSION_3] {
        let old = with_containerd(1, patches);
        old.write(CONFIG, format!("version = 2\n[plugins.'{CRI}']\nmax_container_log_line_size = 1\n"));
        let (cri, new) = (&dump(&old, 1)[CRI], dump(&with_containerd(2, patches), 2));

        assert!(!old.read(CONFIG).contains("io.containerd.cri.v1"));
        assert_eq!(
            [&cri["max_container_log_line_size"], &new[RUNTIME]["max_container_log_line_size"]],
            [4096; 2]
        );
        assert_eq!([&cri["max_concurrent_downloads"], &new[IMAGES]["max_concurrent_downloads"]], [7; 2]);
        assert_eq!([&cri["containerd"]["snapshotter"], &new[IMAGES]["snapshotter"]], ["native"; 2]);
        assert_eq!([&cri["stream_server_port"], &new[CRI]["stream_server_port"]], ["10010"; 2]);
    }
}

#[test]
fn a_patched_key_that_containerd_1_lacks_draws_a_warning_and_a_cni_folder_joins_the_list() {
    let patch = |keys: &str| format!("all.patches = [{{ target = 'containerd', merge.plugins.{keys} }}]");

    let old = with_containerd(1, &patch(&format!("'{IMAGES}'.use_local_image_pull = true")));
    let new = with_containerd(2, &patch(&format!("'{CRI}'.cni.bin_dir = '/srv/cni'")));

    old.kprov("check").exits(0).says("has no setting").says("use_local_image_pull");
    assert_eq!(
        written(&new)["plugins"][RUNTIME]["cni"],
        serde_json::json!({"bin_dirs": ["/srv/cni", "/opt/cni/bin"]})
    );
}

#[test]
fn a_new_file_has_the_version_that_its_containerd_dumps_with_the_servers_keys_in_their_place() {
    let with = |version: &str| {
        written(&Project::with(&format!(
            "all.containerd.version = '{version}'
            all.patches = [{{ target = 'containerd', merge = {{ metrics.address = ':1338', debug.level = 'warn' }} }}]"
        )))
    };

    let [first, second, third] = ["1.7.28", "2.2.0", "2.3.0"].map(with);

    assert_eq!([&first["version"], &second["version"], &third["version"]], [2, 3, 4]);
    assert_eq!(second["metrics"]["address"], ":1338");
    assert_eq!(third["plugins"]["io.containerd.server.v1.metrics"]["address"], ":1338");
    assert_eq!((&third["metrics"], &third["debug"]["level"]), (&Value::Null, &"warn".into()));
}

#[test]
fn kprovs_own_file_keeps_its_version_until_a_drop_in_needs_a_newer_one() {
    let project = Project::with("all.containerd.version = '2.2.0'");
    project.render("w1").exits(0);
    project.set("all.containerd.version = '2.3.0'");
    assert_eq!(written(&project)["version"], 3);

    let added =
        format!("\n[plugins.'{RUNTIME}'.containerd.runtimes.gpu]\nruntime_type = 'io.containerd.runc.v2'\n");
    project.write(CONFIG, format!("imports = ['conf.d/*.toml']\n{}{added}", project.read(CONFIG)));
    project.write("w1/etc/containerd/conf.d/99-gpu.toml", "version = 4\n");

    assert_eq!(written(&project)["version"], 4);
    assert!(project.read(CONFIG).contains("runtimes.gpu"));
}

#[test]
fn a_drop_in_that_is_newer_than_somebody_elses_file_is_named() {
    let project = Project::with("all.containerd.version = '2.3.0'");
    project.write(CONFIG, "version = 3\nimports = ['conf.d/*.toml']\n");
    project.write("w1/etc/containerd/conf.d/99-gpu.toml", "version = 4\n");

    project.render("w1").exits(2).says("conf.d/99-gpu.toml has version 4");
}
