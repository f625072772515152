//! A site's download addresses and checksums.

use serde_json::{Value, json};

use crate::folder::Folder;

/// The settings of all hosts, from a whole import of that release.
fn settings(release: &str, variables: &str) -> Value {
    let folder = Folder::with_variables(variables);
    let import = folder.import(&["--kubespray-version", release]).exits(0);
    import.written()["all"].clone()
}

fn names(settings: &Value) -> Vec<&str> {
    let mut names =
        Vec::from_iter(settings["sources"]["files"].as_object().unwrap().keys().map(String::as_str));
    names.sort();
    names
}

fn sum(digit: &str) -> String {
    digit.repeat(64)
}

#[test]
fn a_sites_download_addresses_become_the_mirror() {
    for variables in [
        "github_url: http://files.example/pub/github.com\ndl_k8s_io_url: http://files.example/pub/dl.k8s.io",
        "files_repo: http://files.example/pub\ncalicoctl_download_url: http://other.example/calicoctl\n\
         kubeadm_download_url: '{{ files_repo }}/dl.k8s.io/release/v{{ kube_version }}/bin/linux/{{ image_arch }}/kubeadm'\n\
         crictl_download_url: '{{ files_repo }}/github.com/cri-tools/{{ ansible_system | lower }}.tar.gz'",
    ] {
        assert_eq!(settings("2.30", variables)["sources"], json!({"mirror": "http://files.example/pub"}));
    }
    let upstream = "github_url: https://github.com\n\
        kubeadm_binary_checksum: '{{ kubeadm_checksums[image_arch][kube_version] }}'";
    assert_eq!(settings("2.30", upstream)["sources"], Value::Null);
}

#[test]
fn an_address_with_a_layout_of_its_own_is_filled_in_for_each_architecture_with_kubesprays_version() {
    let all = settings(
        "2.24",
        "kube_version: v1.27.5\ncrictl_download_url: \
         'http://files.example/{{ crictl_version }}/{{ ansible_system | lower }}-{{ image_arch }}.tgz'",
    );

    assert_eq!(all["crictl"]["version"], "1.27.1");
    assert_eq!(
        all["sources"],
        json!({"files": {
            "crictl-1.27.1-amd64": {"url": "http://files.example/v1.27.1/linux-amd64.tgz"},
            "crictl-1.27.1-arm64": {"url": "http://files.example/v1.27.1/linux-arm64.tgz"},
        }})
    );
}

#[test]
fn a_second_mirror_or_a_proxy_of_one_host_becomes_the_addresses_of_its_programs() {
    for base in ["https://b.example/github.com", "https://proxy.example/https://github.com"] {
        let all = settings(
            "2.30",
            &format!(
                "dl_k8s_io_url: https://a.example/dl.k8s.io\ngithub_url: {base}\nrunc_version: 1.3.0\n\
                 cni_download_url: https://c.example/cni-amd64.tgz"
            ),
        );

        let files = &all["sources"]["files"];
        assert_eq!(all["sources"]["mirror"], "https://a.example");
        assert_eq!(
            files["runc-1.3.0-arm64"]["url"],
            format!("{base}/opencontainers/runc/releases/download/v1.3.0/runc.arm64")
        );
        assert_eq!(files["cni-plugins-1.8.0-amd64"]["url"], "https://c.example/cni-amd64.tgz");
        let for_amd64 =
            Vec::from_iter(names(&all).into_iter().filter_map(|name| name.strip_suffix("-amd64")));
        assert_eq!(
            for_amd64,
            ["cni-plugins-1.8.0", "containerd-2.2.1", "crictl-1.34.0", "etcd-3.5.26", "runc-1.3.0"]
        );
    }
}

#[test]
fn a_table_of_checksums_is_carried_from_the_version_in_use_on() {
    let table = json!({
        "amd64": {"v1.28.7": sum("a"), "v1.28.6": sum("b"), "v1.28.5": sum("c")},
        "arm64": {"v1.28.7": 0, "v1.28.6": sum("d")},
        "ppc64le": {"v1.28.6": sum("e")},
    });

    let all = settings("2.24", &format!("kube_version: v1.28.6\nkubelet_checksums: {table}"));

    assert_eq!(
        all["sources"]["files"],
        json!({
            "kubelet-1.28.7-amd64": {"sha256": sum("a")},
            "kubelet-1.28.6-amd64": {"sha256": sum("b")},
            "kubelet-1.28.6-arm64": {"sha256": sum("d")},
        })
    );
}

#[test]
fn a_table_of_checksums_decides_the_version_where_kubespray_takes_it_from_there() {
    let table = json!({"amd64": {"2.1.9": format!("sha256:{}", sum("a"))}});
    let tables =
        format!("containerd_archive_checksums: {table}\ncontainerd_static_archive_checksums: {table}");

    for (is_static, name) in [(false, "containerd-2.1.9-amd64"), (true, "containerd-static-2.1.9-amd64")] {
        let all = settings("2.30", &format!("{tables}\ncontainerd_static_binary: {is_static}"));

        assert_eq!(all["containerd"]["version"], "2.1.9");
        assert_eq!(all["sources"]["files"], json!({name: {"sha256": sum("a")}}));
    }
}

#[test]
fn one_checksum_wins_over_the_table_and_is_for_one_architecture() {
    let variables = format!(
        "kube_version: 1.34.3\nkubeadm_binary_checksum: sha256:{}\nkubeadm_checksums: {}",
        sum("a"),
        json!({"amd64": {"1.34.3": sum("b")}})
    );
    let folder = Folder::with_variables(&variables);

    let (guessed, told) = (folder.import(&[]).exits(0), folder.import(&["-e", "image_arch=arm64"]).exits(0));

    assert_eq!(
        guessed.written()["all"]["sources"]["files"],
        json!({"kubeadm-1.34.3-amd64": {"sha256": sum("a")}})
    );
    assert_eq!(told.written()["all"]["sources"]["files"]["kubeadm-1.34.3-arm64"]["sha256"], sum("a"));
    assert!(guessed.warns_of("is for amd64") && !told.warns_of("is for amd64"));
}

#[test]
fn what_an_entry_cannot_say_is_not_carried_and_a_login_is_not_shown() {
    for (name, value) in [
        ("kubeadm_download_url", "https://ops:hidden@files.example/kubeadm".into()),
        ("kubeadm_download_url", "https://files.example/{{ ansible_distribution }}/kubeadm".into()),
        ("runc_binary_checksum", format!("sha512:{}", "a".repeat(128))),
    ] {
        let folder = Folder::with_variables(&json!({name: value}).to_string());

        let import = folder.import(&[]).exits(3);

        assert_eq!(import.not_carried(), [name]);
        assert!(!import.text().contains("hidden") && !import.ran.all().contains("hidden"));
    }
}

#[test]
fn unchecked_certificates_are_a_loss_only_with_a_sites_own_server_or_proxy() {
    let with = |more: &str| Folder::with_variables(&format!("download_validate_certs: false\n{more}"));

    with("").import(&[]).exits(0);
    for own in ["github_url: https://files.example/github.com", "https_proxy: http://proxy.example:3128"] {
        assert_eq!(with(own).import(&[]).exits(3).not_carried(), ["download_validate_certs"], "{own}");
    }
}
