//! Mistakes in a playbook are found before any host is dialled.

use crate::project::Project;

/// Its hosts refuse the connection at once.
fn project(settings: &str) -> Project {
    Project::with(&format!("all.ssh = {{ host = '127.0.0.1', port = 1 }}\n{settings}"))
}

#[test]
fn every_mistake_is_reported_with_its_line() {
    let project = project("");
    let book = "[[tasks]]\nname = 'a'\nresource = { kind = 'fiel' }\n[[tasks]]\nname = 'b'\nonlyif = 'true'\n\
        [tasks.resource]\nkind = 'file'\npath = '/a'\nmode = 644\nsource = 'gone'\n";
    project.write("book.toml", format!("\u{feff}{}", book.replace('\n', "\r\n")));

    project
        .kprov("run book.toml")
        .exits(2)
        .says("book.toml:3: tasks.resource: unknown kind `fiel`")
        .says("did you mean `only_if`?")
        .says("book.toml:10: tasks.resource.mode: expected text")
        .says("book.toml:11: tasks.resource.source: cannot read");
}

#[test]
fn what_could_have_no_effect_or_no_meaning_is_refused() {
    let project = project("");
    let task = |rest: &str| format!("tasks = [{{ name = 'a', {rest} }}]");
    let drain = "resource = { kind = 'drain' }";
    for (book, flags, error) in [
        (String::new(), "", "has no tasks"),
        ("format = 2".into(), "", "format 1 only"),
        (task("resource = { kind = 'file', path = '/a' }"), "", "either `content` or `source`"),
        (task("resource = { kind = 'file', path = '/a/../b', content = '' }"), "", "not a valid path"),
        (task("resource = { kind = 'template', path = '/a', content = '{% if %}' }"), "", "not valid Jinja"),
        (task("resource = { kind = 'package', names = ['--purge'] }"), "", "not a valid package name"),
        (task("resource = { kind = 'service', name = 'a' }"), "", "nothing is asked"),
        (task("resource = { kind = 'mount', path = '/a' }"), "", "needs `source` and `type`"),
        (task("resource = { kind = 'drain', force = true }"), "", "unknown key `force`"),
        (task(&format!("on_change = ['b'], {drain}")), "", "no earlier task is named b"),
        (task(&format!("after = [], {drain}")), "", "in a rolling playbook"),
        (task(&format!("hosts = 'wroker', {drain}")), "", "did you mean `worker`?"),
        (task(drain), "--tags b", "no task has the name or tag `b`"),
        (task(drain), "--var a=1", "has no var `a`"),
        (task(drain), "--out a.tgz", "collects nothing"),
    ] {
        project.write("book.toml", book);

        project.kprov(&format!("run book.toml {flags}")).exits(2).says(error);
    }
    project.kprov("run os-updates").exits(2).says("did you mean `os-update`?");
}

#[test]
fn check_reads_the_hooks_and_graph_draws_them() {
    let project = project("roles.worker.hooks.after_prepare = ['hook.toml']");
    project.kprov("check").exits(2).says(&project.place_of("hook.toml")).says("there is no file");

    project.write("hook.toml", "tasks = [{ name = 'greet', resource = { kind = 'command', run = 'true' } }]");
    project.kprov("check").exits(2).says("hook.toml:1: task greet").says("every `apply`");

    let needs_a_host = "tasks = [{ name = 'greet', resource = { kind = 'package', names = ['hello'] } }]";
    project.write("hook.toml", format!("secrets.token = {{ env = 'UNSET' }}\n{needs_a_host}"));
    project.set("roles.worker.hooks.after_join = ['hook.toml']");
    project.kprov("graph --limit w1").exits(0).says("after_join/greet");
    project.kprov("graph --limit cp1").exits(0).omits("greet");
}
