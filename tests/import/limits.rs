//! Input past a limit is refused, under a cap on memory and processor time.

use serde_json::json;

use crate::folder::{Folder, HOSTS};
use crate::support::{Ran, capped};

fn import(folder: &Folder) -> Ran {
    capped(&folder.path(""), "import kubespray in --out out")
}

fn numbered(count: usize, piece: impl Fn(usize) -> String) -> String {
    (1..=count).map(piece).collect()
}

#[test]
fn an_inventory_that_nests_or_multiplies_is_refused() {
    let aliases = numbered(40, |n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let anchors =
        format!("a: {}{}{}", numbered(60, |n| format!("&a{n} [")), "x".repeat(1 << 20), "]".repeat(60));
    let variables = |end: &str| numbered(1000, |n| format!("v{n}=1{end}"));
    let cases = [
        ("more.ini", "n[0:99999999999]".into(), "more hosts than the limit of 10000"),
        ("more.ini", "n[0:999][0:999][0:999]".into(), "more hosts than the limit of 10000"),
        ("more.ini", format!("{}[0:9000]", "n".repeat(300_000)), "longer than the limit of 1024 bytes"),
        ("more.ini", format!("n[0:9000] {}", variables(" ")), "the limit of 1 GiB"),
        ("more.ini", format!("n[0:9000]\n[all:vars]\n{}", variables("\n")), "the limit of 1 GiB"),
        ("more.ini", numbered(10_000, |n| format!("[g{n}]\n")), "more groups than the limit of 10000"),
        (
            "more.ini",
            numbered(70, |n| format!("[g{n}:children]\ng{}\n", n + 1)) + "[g71]",
            "more than 64 groups deep",
        ),
        ("more.json", "{\"all\":".repeat(100_000), "limit"),
        ("group_vars/all.yml", format!("a: {}{}", "[".repeat(70), "]".repeat(70)), "the limit of 64"),
        ("group_vars/all.yml", format!("a0: &a0 x\n{aliases}"), "the limit of 32 MiB"),
        ("group_vars/all.yml", anchors, "the limit of 32 MiB"),
    ];
    for (path, text, reason) in cases {
        let folder = Folder::with_hosts(HOSTS);
        folder.write(&format!("in/{path}"), text);

        import(&folder).exits(2).says(reason);

        assert!(!folder.path("out").exists());
    }
}

#[test]
fn jinja_that_has_no_end_is_not_carried() {
    let namespace = "{% set n = namespace(a=[]) %}";
    for (template, reason) in [
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "recursion limit"),
        (format!("{namespace}{{% set n.a = n %}}{{{{ n }}}}"), "the limit of 64 levels"),
        (format!("{namespace}{{% set n.a = n %}}{{{{ n | to_json }}}}"), "the limit of 64 levels"),
        (
            format!("{namespace}{{% for _ in range(99) %}}{{% set n.a = n.a ~ n.a %}}{{% endfor %}}"),
            "2,000,000 steps",
        ),
        (format!("{{{{ 1{} }}}}", "+1".repeat(20_000)), "the limit of 500"),
    ] {
        let folder = Folder::with_variables(&json!({"ansible_user": template}).to_string());

        import(&folder).exits(3).says(reason);
    }
}

#[test]
fn an_endless_loop_is_given_up_once_and_not_for_each_host() {
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    let folder = Folder::with_hosts("[kube_control_plane]\ncp[1:300]\n");
    folder.write("in/group_vars/all.yml", json!({"endless": endless, "user": "{{ endless }}"}).to_string());

    let listing = capped(&folder.path(""), "import kubespray in --list").exits(0).json();

    assert!(listing["hosts"]["cp300"]["user"]["error"].as_str().unwrap().contains("2,000,000 steps"));
}
