//! Input past a limit is refused, under a cap on memory and processor time.

use crate::project::Project;
use crate::support::{Ran, capped};

fn kprov(project: &Project, words: &str) -> Ran {
    capped(&project.path(""), words)
}

#[track_caller]
fn refuses(project: &Project, reason: &str) {
    kprov(project, "check inventory.toml").exits(2).says(reason);
}

fn with_workers(count: usize, settings: &str) -> Project {
    let project = Project::with(&format!(
        "network = {{ plugin = 'none', pod_subnets = ['10.128.0.0/9'] }}\n{settings}"
    ));
    let worker =
        |n| format!("[hosts.n{n}]\naddress = '198.18.{}.{}'\nroles = ['worker']\n", n / 250, n % 250 + 1);
    project.write(
        "inventory.toml",
        project.read("inventory.toml") + &(0..count).map(worker).collect::<String>(),
    );
    project
}

fn with_file(settings: &str, name: &str, content: &str) -> Project {
    let project = Project::with(&settings.replace("FILE", name));
    project.write(name, content);
    project
}

const PATCH: &str = "all.patches = [{ target = 'kubelet', file = 'FILE' }]";

#[test]
fn five_thousand_hosts_are_taken_and_more_than_ten_thousand_refused() {
    kprov(&with_workers(4997, ""), "check inventory.toml").exits(0).says("5000 hosts");
    refuses(&with_workers(9998, ""), "more entries than the limit of 10000");
}

#[test]
fn a_wide_layer_that_is_too_large_for_its_many_hosts_is_refused() {
    let project = with_workers(1100, &format!("all.proxy.no_proxy = ['{}']", "a".repeat(1 << 20)));

    refuses(&project, "the limit of 1 GiB");
}

#[test]
fn a_file_that_is_too_large_or_has_no_end_is_refused() {
    refuses(&Project::exactly("é".repeat(5 << 20)), "the limit of 8 MiB");
    refuses(&Project::with(&PATCH.replace("FILE", "/dev/zero")), "the limit of 8 MiB");

    let folder = Project::with("addons.a.manifest = '.'");
    std::fs::File::create(folder.path("a.yaml")).unwrap().set_len(33 << 20).unwrap();
    refuses(&folder, "the limit of 32 MiB");
}

#[test]
fn toml_that_nests_too_deep_is_refused_whether_by_brackets_dots_or_both() {
    let both = format!("{}{}", format!("{}a = {{", "a.".repeat(70)).repeat(70), "}".repeat(70));

    refuses(&Project::exactly(format!("a = {}", "[".repeat(100_000))), "not valid TOML");
    refuses(&Project::exactly(format!("{}a = 1", "a.".repeat(100_000))), "not valid TOML");
    refuses(&Project::exactly(&both), "the limit of 80");
    refuses(&with_file(PATCH, "p.toml", &both), "the limit of 80");
}

#[test]
fn yaml_and_json_that_nest_or_multiply_are_refused_wherever_they_are_read() {
    let aliases =
        |count: usize| (1..count).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10)));
    let bomb = |leaf: &str| format!("a0: &a0 {leaf}\n{}", aliases(20).collect::<String>());
    let readers = [
        PATCH,
        "addons.a.manifest = 'FILE'",
        "addons.a = { chart = 'oci://r.example/a', version = '1.0.0', values_files = ['FILE'] }",
        "cluster.api_server.audit.policy = 'FILE'",
    ];
    for settings in readers {
        for (name, text) in [
            ("a.yaml", "- ".repeat(100_000)),
            ("a.json", "[".repeat(100_000)),
            ("a.yaml", bomb(&"x".repeat(100_000))),
        ] {
            refuses(&with_file(settings, name, &text), "goes past a limit of size or nesting");
        }
    }
    refuses(&with_file(PATCH, "a.yaml", &bomb("x")), "goes past a limit of size or nesting");
}

#[test]
fn one_anchor_may_be_used_many_times() {
    let patch = format!("providerID: &a x\nallowedUnsafeSysctls: [{}]", "*a,".repeat(500));

    kprov(&with_file(PATCH, "a.yaml", &patch), "check inventory.toml").exits(0);
}

#[test]
fn a_json_patch_that_doubles_or_deepens_its_document_is_refused() {
    let doubles: String = (0..60).map(|n| format!("- {{op: copy, from: '', path: /a{n}}}\n")).collect();
    let deepens = "- {op: add, path: /b, value: {}}\n- {op: move, from: /a, path: /b/a}\n- {op: move, from: /b, path: /a}\n";

    refuses(&with_file(PATCH, "a.yaml", &doubles), "past the limit of 8 MiB");
    refuses(
        &with_file(PATCH, "a.yaml", &format!("- {{op: add, path: /a, value: 1}}\n{}", deepens.repeat(100))),
        "80 levels",
    );
}

#[test]
fn a_template_with_too_long_a_chain_is_refused() {
    let project = Project::with("all.hooks.after_join = ['hook.toml']");
    project.write(
        "hook.toml",
        "tasks = [{ name = 'a', resource = { kind = 'template', path = '/a', source = 'a.j2' } }]",
    );

    project.write("a.j2", format!("{{{{ 'a'{} }}}} {}", " ~ '.|.'".repeat(500), "a.b-c ".repeat(1000)));
    kprov(&project, "check inventory.toml").exits(0);
    for template in [
        format!("{{{{ a{} }}}}", ".a".repeat(20_000)),
        format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(5000)),
    ] {
        project.write("a.j2", template);
        refuses(&project, "the limit of 500");
    }
}

#[test]
fn an_ssh_configuration_that_includes_itself_or_jumps_in_a_circle_is_refused() {
    let project = Project::with("all.ssh = { host = '127.0.0.1', port = 1, config = 'config' }");
    for (config, reason) in [
        (
            format!("Include {}\n", project.path("config").display()),
            "Too many recursive configuration includes",
        ),
        (
            "Host 127.0.0.1\nProxyJump 127.0.0.2:1\nHost 127.0.0.2\nProxyJump 127.0.0.1:2\n".into(),
            "in a circle",
        ),
    ] {
        project.write("config", config);

        kprov(&project, "exec inventory.toml --limit w1 -- true").exits(1).says(reason);
    }
}
