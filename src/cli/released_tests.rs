//! What released versions wrote opens in this one. The files are in tests/released.

use std::fs;
use std::path::{Path, PathBuf};

use super::saved_plan;
use crate::addon::record::AddOnRecord;
use crate::diagnostic::Findings;
use crate::document::leaves::Difference;
use crate::facts::fixture::Fixture;
use crate::facts::paths;
use crate::facts::unfinished::RESTORE;
use crate::inventory::Inventory;
use crate::kubeadm::backup::file::Backup;
use crate::kubeadm::encryption::{Encryption, Stage, key_names_in};
use crate::kubeadm::pki::key_rotation::{Key, Round};
use crate::plan::review::Review;
use crate::plan::saved::Contents;

const LATEST: &str = "f4665d6";

fn releases() -> impl Iterator<Item = &'static str> {
    include_str!("../../tests/parts/released-commits").lines()
}

fn path(release: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(release).join(name)
}

fn text(release: &str, name: &str) -> String {
    fs::read_to_string(path(release, name)).unwrap()
}

#[test]
fn an_inventory_opens_with_no_error() {
    for release in releases() {
        let mut findings = Findings::default();

        let inventory = Inventory::load(&path(release, "inventory.toml"), &mut findings);

        assert_eq!(findings.errors, []);
        assert!(inventory.unwrap().control_planes().next().is_some());
    }
}

#[test]
fn a_backup_is_whole_and_has_its_keys() {
    for release in releases() {
        let file = path(release, "backup.tar.gz");

        let backup =
            Backup::from_stream(flate2::read::GzDecoder::new(fs::File::open(&file).unwrap()), &file).unwrap();

        assert_eq!((backup.cluster.as_str(), backup.encrypted), ("test", true));
        assert_eq!(key_names_in(str::from_utf8(backup.file("encryption.yaml")).unwrap()), ["kprov1"]);
    }
}

#[test]
fn a_saved_plan_opens_and_is_refused_for_its_lack_of_digests() {
    for release in releases() {
        let saved = saved_plan::read(&path(release, "plan.json")).unwrap();

        let error = saved.confirm(&Review::default(), &Contents::default()).unwrap_err();

        assert!(error.message.contains("no digest"));
    }
}

#[test]
fn the_records_of_an_add_on_and_of_containerds_settings_are_read() {
    for release in releases() {
        let mut cluster = Fixture::of(&["cp1"]);
        cluster.objects.push(serde_json::from_str(&text(release, "add-on.json")).unwrap());
        let made: Vec<Difference> = serde_json::from_str(&text(release, "containerd.json")).unwrap();

        let record = AddOnRecord::read(cluster.survey(&[]).view.as_deref(), "app").unwrap();

        assert_eq!(crate::text::joined(&record.objects, " "), "ConfigMap/app");
        assert!(made.iter().any(|one| one.after == Some("rig.test/pause:3.10.1".into())));
    }
}

#[test]
fn an_encryption_file_is_written_again_with_every_key_in_order_and_only_for_secrets() {
    for release in releases() {
        let (mut cluster, old) =
            (Fixture::with(&["cp1"], "cluster.encrypt_secrets = true"), text(release, "encryption.yaml"));
        cluster.put("cp1", paths::ENCRYPTION, &old);
        let keys =
            |file: &str| crate::text::joined(file.lines().filter(|line| line.contains("secret: ")), "");

        let new = Encryption::new(&cluster.survey(&[])).unwrap().file(Stage::On).unwrap();

        assert_eq!(keys(&new), keys(&old));
        assert!(!keys(&new).is_empty() && !new.contains("invalid"));
    }
}

#[test]
fn unfinished_work_is_known_for_what_it_is() {
    let (mut cluster, key) = (Fixture::of(&["cp1"]), Key::ServiceAccount);
    cluster.put("cp1", RESTORE, &text(LATEST, "restore"));
    cluster.put("cp1", &key.record_path(), &text(LATEST, "rotate.service-account"));
    let survey = cluster.survey(&[]);
    let plane = survey.machines().next().unwrap();

    let (restore, rotation) = (plane.facts.unfinished_restore().unwrap(), key.progress(plane).unwrap());

    assert_eq!(restore.unwrap().etcd_host, "cp1");
    assert_eq!(rotation.map(|one| (one.round, one.is_done)), Some((Round::Use, true)));
}
