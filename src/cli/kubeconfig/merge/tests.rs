use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use super::*;

fn cluster(ca: &str, server: &str) -> Value {
    let pem =
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(ca));
    json!({"server": server, CA: BASE64_STANDARD.encode(pem)})
}

fn issued(key: &str, server: &str) -> Value {
    json!({"clusters": [{"cluster": cluster("ours", server)}], "users": [{"user": {"client-key-data": key}}]})
}

struct Home(TempDir);

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let home = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| fs::write(home.path(name), text).unwrap());
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Value {
        File::read(&self.path(name)).unwrap().config
    }

    fn merge(&self, files: &[&str], config: &Value, sets_address: bool) -> Result<Merged> {
        let paths = files.iter().map(|name| self.path(name)).collect();
        Merge::new(paths, Names::new("prod", Some("ada"), None), sets_address)?.write(config)
    }
}

const THEIRS: &str = "\u{feff}# work\r
kind: Config\r
current-context: work\r
preferences: {colors: true}\r
clusters: [{name: work, cluster: {server: 'https://work', certificate-authority: ca.crt}}]\r
contexts: [{name: work, context: {cluster: work, user: me, namespace: '010'}}]\r
users: [{name: me, user: {exec: {command: login, args: ['--yes', 'no'], env: null}}}]\r
";

#[test]
fn a_merge_keeps_every_entry_the_current_context_a_link_and_a_copy_of_the_comments() {
    let home = Home::with(&[("real", THEIRS)]);
    std::os::unix::fs::symlink("real", home.path("config")).unwrap();
    let before = home.read("real");

    let merged = home.merge(&["config"], &issued("one", "https://a"), false).unwrap();

    let mut after = home.read("real");
    for list in ["clusters", "contexts", "users"] {
        assert!(
            after[list].as_array_mut().unwrap().pop().unwrap()["name"].as_str().unwrap().ends_with("prod")
        );
    }
    assert_eq!(after, before);
    let copy = merged.warnings[0].message.rsplit(' ').next().unwrap();
    assert!(fs::read_to_string(copy).unwrap().starts_with("# work\n"));
    assert!(home.path("config").is_symlink() && !home.path("config.lock").exists());
}

#[test]
fn a_second_merge_renews_the_key_where_it_is_and_keeps_the_namespace_and_the_address() {
    let home = Home::with(&[]);
    home.merge(&["absent", "new/ours"], &issued("one", "https://tunnel"), false).unwrap();
    let mut edited = home.read("new/ours");
    assert_eq!(edited["current-context"], "ada@prod");
    edited["contexts"][0]["context"]["namespace"] = "mine".into();
    fs::write(home.path("new/ours"), edited.to_string()).unwrap();
    fs::write(home.path("first"), THEIRS).unwrap();

    let merged = home.merge(&["first", "new/ours"], &issued("two", "https://a"), false).unwrap();

    edited["users"][0]["user"]["client-key-data"] = "two".into();
    assert_eq!(home.read("new/ours"), edited);
    assert_eq!(fs::read_to_string(home.path("first")).unwrap(), THEIRS);
    assert!(merged.warnings[0].message.contains("keeps its server"));
    assert_eq!(home.merge(&["new/ours"], &issued("two", "https://a"), true).unwrap().server, "https://a");
}

#[test]
fn a_file_with_somebody_elses_entry_of_the_name_or_of_another_kind_is_refused_and_left_alone() {
    let context = |name, cluster| json!({"name": name, "context": {"cluster": cluster, "user": "ada@prod"}});
    let user = |user: Value| json!([{"name": "ada@prod", "user": user}]);
    let (own, key) = (context("ada@prod", "prod"), json!({"client-key-data": "theirs"}));
    for (text, refusal) in [
        (
            json!({"clusters": [{"name": "prod", "cluster": cluster("theirs", "https://a")}]}).to_string(),
            "CA",
        ),
        (json!({"contexts": [context("ada@prod", "other")]}).to_string(), "another cluster"),
        (json!({"contexts": [own], "users": user(json!({"token": "t"}))}).to_string(), "other credentials"),
        (
            json!({"contexts": [own, context("x", "other")], "users": user(key.clone())}).to_string(),
            "other credentials",
        ),
        (json!({"users": user(key.clone())}).to_string(), "other credentials"),
        ("kind: Config\n---\nkind: Config\n".into(), "not one kubeconfig"),
        ("kind: Pod\n".into(), "not one kubeconfig"),
        ("users: 1\n".into(), "not one kubeconfig"),
        ("users: [\n".into(), "not valid YAML"),
    ] {
        let home = Home::with(&[("config", &text)]);

        let error = home.merge(&["config"], &issued("one", "https://a"), false).err().unwrap();

        assert!(error.message.contains(refusal), "{text}: {}", error.message);
        assert_eq!(fs::read_to_string(home.path("config")).unwrap(), text);
    }
}

#[test]
fn a_file_that_kubectl_has_locked_is_not_written_and_keeps_its_lock() {
    let home = Home::with(&[("config", THEIRS), ("config.lock", "")]);

    assert!(home.merge(&["config"], &issued("one", "https://a"), false).is_err());

    assert_eq!(fs::read_to_string(home.path("config")).unwrap(), THEIRS);
    assert!(home.path("config.lock").exists());
}
