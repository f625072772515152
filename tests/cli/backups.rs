//! `etcd backup --check`, on backups that openssl, tar and age have made.

use std::process::Command;

use crate::project::Project;
use crate::support::{KPROV, Ran, run};

/// `old.tar` is as the first kprov made them, with no checksums but the snapshot's.
const MAKE: &str = r#"mkdir -p backup/pki; cd backup
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout pki/ca.key -out pki/ca.crt
openssl genrsa -out pki/sa.key 2048; openssl rsa -in pki/sa.key -pubout -out pki/sa.pub
seq 50000 >etcd.db
describe() {
    echo "{$1 \"format\": 1, \"cluster\": \"test\", \"kubernetes\": \"1.34.3\", \"created\": \"2027-01-01T00:00:00Z\",
        \"encrypted\": false, \"etcd_sha256\": \"$(sha256sum etcd.db | cut -c -64)\"}" >backup.json
}
describe; tar -cf ../old.tar *
describe '"has_checksums": true,'; sha256sum pki/* >SHA256SUMS; tar -cf ../plain.tar *
cd ..
age-keygen -o key.txt; age-keygen -o other.txt
age -r "$(age-keygen -y key.txt)" -o binary.age plain.tar
age -r "$(age-keygen -y key.txt)" -a -o armored.age plain.tar"#;

fn backups() -> Project {
    let project = Project::with("");
    run(Command::new("sh").args(["-ec", MAKE]).current_dir(project.path(""))).exits(0);
    project
}

fn etcd(project: &Project, words: &str) -> Ran {
    run(Command::new(KPROV).arg("etcd").args(words.split(' ')).current_dir(project.path("")))
}

#[test]
fn a_whole_backup_passes_the_check_with_no_inventory_whether_plain_old_or_encrypted() {
    let project = backups();
    std::fs::remove_file(project.path("inventory.toml")).unwrap();

    etcd(&project, "backup --check plain.tar").exits(0).says("cluster test at 1.34.3").says("not encrypted");
    etcd(&project, "backup --check old.tar").exits(0).says("only its snapshot and its keys");
    for file in ["binary.age", "armored.age"] {
        let words = format!("backup --check {file} --identity other.txt --identity key.txt --output json");
        let result = etcd(&project, &words).exits(0).json();
        assert_eq!(result["age_encrypted"], true);
        assert_eq!(result["backup"]["created"], "2027-01-01T00:00:00Z");
    }
}

#[test]
fn a_backup_that_is_cut_short_or_has_a_changed_byte_fails_the_check() {
    let project = backups();
    for file in ["plain.tar", "old.tar", "binary.age"] {
        let whole = std::fs::read(project.path(file)).unwrap();
        let mut changed = whole.clone();
        changed[whole.len() / 2] ^= 1;
        let mut damaged = vec![changed, Vec::new(), whole[..40].into(), whole[..whole.len() / 2].into()];
        // A tar ends in padding, which only age vouches for.
        damaged.extend(file.ends_with(".age").then(|| whole[..whole.len() - 1].into()));

        for bytes in damaged {
            project.write("damaged", bytes);
            etcd(&project, "backup --check damaged --identity key.txt").exits(1).says("not a whole backup");
        }
    }
}

#[test]
fn a_missing_or_wrong_identity_is_not_taken_for_a_damaged_backup() {
    let project = backups();
    project.write("public.txt", project.read("key.txt").replace("# public key: ", ""));
    project.write("empty.txt", "# nothing\n");

    etcd(&project, "backup --check binary.age").exits(2).says("add --identity");
    etcd(&project, "backup --check binary.age --identity other.txt")
        .exits(2)
        .says("no identity in other.txt");
    etcd(&project, "backup --check absent").exits(2).says("cannot read absent");
    for file in ["public.txt", "empty.txt"] {
        let ran = etcd(&project, &format!("backup --check binary.age --identity {file}"));
        ran.exits(2).says("holds no age identity").omits("AGE-SECRET");
    }
}

#[test]
fn an_identity_saved_on_windows_or_with_stray_spaces_decrypts() {
    let project = backups();
    project.write("saved.txt", format!("\u{feff}{}", project.read("key.txt").replace('\n', " \r\n\t")));

    etcd(&project, "backup --check binary.age --identity saved.txt").exits(0);
}

#[test]
fn a_backup_that_would_not_be_encrypted_as_meant_is_refused_before_any_host_is_reached() {
    let project = backups();
    project.set("all.ssh = { host = '127.0.0.1', port = 1 }");
    let key = project.read("key.txt");
    let private = key.lines().last().unwrap();

    for (words, refusal) in [
        (format!("--recipient {private}"), "an age private key"),
        ("--recipient age1typo".into(), "not a valid age recipient"),
        ("--out plain.tar.age".into(), "would not be encrypted"),
        ("--identity key.txt".into(), "would not be encrypted"),
        ("--check plain.tar".into(), "cannot be used with"),
    ] {
        etcd(&project, &format!("backup inventory.toml {words}")).exits(2).says(refusal).omits(private);
    }
    etcd(&project, "backup").exits(2).says("<INVENTORY>");
}

#[test]
fn a_private_key_among_the_inventorys_recipients_is_refused_and_not_shown() {
    let project = backups();
    let key = project.read("key.txt");
    let private = key.lines().last().unwrap();
    project.set(&format!("cluster.etcd.backup.recipients = ['{private}']"));

    let checked = run(Command::new(KPROV).args(["check", "inventory.toml"]).current_dir(project.path("")));

    checked.exits(2).says("an age private key").says(&project.place_of(private)).omits(private);
}

#[test]
fn a_copy_command_without_recipients_is_refused() {
    let project = Project::with(r#"cluster.etcd.backup.copy_command = 'cp "$1" /mnt'"#);

    let checked = run(Command::new(KPROV).args(["check", "inventory.toml"]).current_dir(project.path("")));

    checked.exits(2).says("unencrypted").says(&project.place_of("copy_command"));
}
