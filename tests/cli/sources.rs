use crate::project::Project;

fn sum() -> String {
    format!("sha256 = '{}'", "a".repeat(64))
}

#[test]
fn an_entry_names_a_program_a_version_and_an_architecture_and_says_something() {
    let sum = sum();
    for (name, entry, message) in [
        ("runc", &*sum, "`runc` names no release file"),
        ("runc-1.4-amd64", &sum, "names no release file"),
        ("runc-v1.4.3-amd64", &sum, "names no release file"),
        ("runc-1.4.3-s390x", &sum, "for amd64 or arm64"),
        ("docker-1.4.3-amd64", &sum, "one of kubeadm,"),
        ("runc-1.4.3-amd64", "sha256 = 'abc'", "is not a valid checksum"),
        ("runc-1.4.3-amd64", "url = 'https://me:hidden@files.example/runc'", "not a valid URL"),
        ("runc-1.4.3-amd64", "", "is empty"),
        ("crio-1.34.0-amd64", &sum, "has no effect with this `runtime`"),
    ] {
        let project = Project::with(&format!("all.sources.files.'{name}' = {{ {entry} }}"));

        project.kprov("check").exits(2).says("inventory.toml:").says(message).omits("hidden");
    }
}

#[test]
fn a_pin_that_an_upgrade_or_a_default_would_pass_by_draws_a_warning() {
    let check = |name: &str, more: &str| {
        Project::with(&format!("all.sources.files.'{name}'.{}\n{more}", sum())).kprov("check").exits(0)
    };

    check("kubeadm-1.34.3-amd64", "").omits("sources.files");
    check("containerd-static-2.2.1-amd64", "all.containerd.version = '2.2.1'").omits("sources.files");
    check("kubeadm-1.33.4-amd64", "").says("no entry for kubeadm 1.34.3");
    check("kubeadm-1.34.3-amd64", "hosts.w1.architecture = 'arm64'").says("kubeadm 1.34.3 on arm64");
    check("runc-1.4.3-amd64", "").says("set runc.version");
}
