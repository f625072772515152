//! The first half of a restore. It proves what the second half needs, takes the control planes apart, and
//! leaves the backup's data and keys on one of them. The tasks of `apply` then build the cluster from there.

use std::rc::Rc;
use std::time::Duration;

use super::room;
use crate::diagnostic::Result;
use crate::facts::probe::File;
use crate::facts::unfinished::{self, RestoreRecord, RestoreSource};
use crate::facts::{Facts, HostState, Machine, Observation, Probe, Survey, paths};
use crate::kubeadm::backup::file::Backup;
use crate::kubeadm::etcd::{self, storage};
use crate::kubeadm::tasks::restored::STALE_KUBELET;
use crate::kubeadm::{encryption, scripts, version};
use crate::playbook::custom::hooks;
use crate::playbook::{self, Declared, Task, boxed, in_stages};
use crate::resource::payload::{Part, Payload};
use crate::resource::release::Release;
use crate::resource::{Action, Change, Need, Resource, Step};
use crate::shell::Script;

const DEADLINE: Duration = Duration::from_secs(3600);
/// etcd allocates two files of 64 MB for its log.
const ETCD_LOG_KIB: u64 = 128 << 10;

const NOTE_LACK: &str = r#"note_lack() { [ ! -d "$draft" ] || can_restore || touch "$draft/lacks-tools"; }"#;

type Factory = for<'a> fn(Machine<'a>, Rc<Restore>) -> Result<Option<Box<dyn Resource + 'a>>>;

pub struct Restore {
    pub record: RestoreRecord,
    /// `None` when the data is a surviving member's.
    pub backup: Option<Rc<Backup>>,
    /// The CA that the cluster comes back with.
    pub ca: String,
}

impl Restore {
    fn is_done_on(&self, machine: Machine) -> bool {
        machine.facts.seen.text(paths::LAST_RESTORE).trim() == self.record.id
    }

    /// A worker of the same CA keeps its pods, unless it is newer than the control planes will be.
    pub fn takes_apart(&self, machine: Machine) -> bool {
        let fits = machine.facts.seen.text(paths::CA).trim() == self.ca.trim()
            && version::of_node(machine) <= Some(self.record.kubernetes);
        !self.is_done_on(machine) && (machine.holds_cluster_state() || machine.facts.is_node() && !fits)
    }

    fn stages_backup_on(&self, machine: Machine) -> bool {
        self.takes_apart(machine) && [&self.record.lead, &self.record.etcd_host].contains(&&machine.host.name)
    }

    fn restores_data_on(&self, machine: Machine) -> bool {
        self.takes_apart(machine) && machine.name() == self.record.etcd_host
    }

    fn is_survivor(&self, machine: Machine) -> bool {
        matches!(&self.record.source, RestoreSource::Member(name) if name == machine.name())
    }

    fn draft(&self) -> String {
        format!("{}staging/restore-{}", paths::STATE, self.record.id)
    }

    fn aside(&self) -> String {
        format!("{}/replaced-{}", paths::BACKUPS, self.record.id)
    }

    fn script(&self, machine: Machine, call: Script) -> Result<Script> {
        let functions = scripts::before_dismantling(machine)?.then(scripts::api_files()).then(sh!("restore"));
        let script = functions
            .then(call)
            .with("id", &self.record.id)
            .with("draft", self.draft())
            .with("aside", self.aside());
        let script = script
            .with("staged", paths::STAGED_BACKUP)
            .with("last", paths::LAST_RESTORE)
            .with("key", paths::ENCRYPTION);
        Ok(script.with("is_survivor", self.is_survivor(machine)))
    }

    /// What the host's facts will be after `tasks`.
    pub fn facts_afterwards(&self, machine: Machine) -> Facts {
        let is_untouched = !machine.facts.is_managed() && machine.facts.state == HostState::Blank;
        let mut facts = if self.takes_apart(machine) && !is_untouched {
            machine.facts.dismantled()
        } else {
            machine.facts.clone()
        };
        if machine.facts.is_node() && !self.takes_apart(machine) && !self.is_done_on(machine) {
            facts
                .seen
                .files
                .insert(paths::pending(STALE_KUBELET), File { mode: 0o600, bytes: Rc::default() });
        }
        if self.stages_backup_on(machine) {
            let own_key = machine.facts.seen.bytes(paths::ENCRYPTION);
            let key = self.backup.as_ref().map_or(own_key, |backup| backup.file("encryption.yaml"));
            let staged = [
                (paths::STAGED_INFO, &b"{}"[..]),
                (paths::STAGED_CA, self.ca.as_bytes()),
                (paths::STAGED_ENCRYPTION, key),
            ];
            facts
                .seen
                .files
                .extend(staged.map(|(path, bytes)| (path.into(), File { mode: 0o600, bytes: bytes.into() })));
        }
        facts
    }

    /// Nothing before the last stage stops anything.
    pub fn tasks(self: &Rc<Self>, survey: &Survey) -> Result<Vec<Task>> {
        let task = |name, resource: Factory| {
            let restore = self.clone();
            vec![Task::of_command(name, move |machine| resource(machine, restore.clone()))]
        };
        let record = Step::put_record(unfinished::RESTORE, &unfinished::to_text(&self.record));
        let record = Change { steps: vec![record], ..Change::new("record that a restore has begun") };
        Ok(in_stages([
            self.preparation(survey)?,
            task("seed", |machine, restore| {
                Ok(restore.takes_apart(machine).then(|| boxed(UploadBackup(machine, restore))))
            }),
            task("install-etcd", |machine, restore| {
                Ok(restore.restores_data_on(machine).then(|| boxed(Tools(machine, restore))))
            }),
            task("try-restore", |machine, restore| {
                let probe = restore.restores_data_on(machine).then(|| storage::probe(machine)).transpose()?;
                Ok(probe.map(|probe| boxed(Trial(machine, restore, probe))))
            }),
            vec![Task::fixed(
                "record-restore",
                survey.state_holders().map(|holder| (holder.name(), record.clone())),
            )],
            task("take-apart", |machine, restore| {
                let has_a_part =
                    restore.takes_apart(machine) || machine.facts.is_node() && !restore.is_done_on(machine);
                let probe = has_a_part.then(|| storage::probe(machine)).transpose()?;
                Ok(probe.map(|probe| boxed(TakeApart(machine, restore, probe))))
            }),
        ]))
    }

    /// A blank control plane is prepared in full. A host that still runs only gets the programs and images it will need.
    fn preparation(&self, survey: &Survey) -> Result<Vec<Task>> {
        let rebuilt = || survey.machines().filter(|machine| self.takes_apart(*machine));
        let named = |is_node: bool| {
            rebuilt().filter(move |one| one.facts.is_node() == is_node).map(|one| one.name().to_owned())
        };
        let (blank, all) =
            (Rc::new(named(false).collect()), Rc::new(named(false).chain(named(true)).collect()));
        let mut tasks = playbook::preparation()?;
        hooks::insert(&mut tasks, survey.inventory)?;
        for task in &mut tasks {
            let only_fetches = task.names().any(|name| ["programs", "images"].contains(&name));
            task.only = Some(Rc::clone(if only_fetches { &all } else { &blank }));
        }
        let mut pull = Task::default();
        (pull.name, pull.after) = ("pull-images".into(), vec!["prepared".into()]);
        (pull.only, pull.resource) = (Some(Rc::new(named(true).collect())), Some(Declared::ImagePulls));
        tasks.push(pull);
        Ok(tasks)
    }
}

/// Checks the room, copies the host's keys aside, and unpacks the backup where it is needed.
struct UploadBackup<'a>(Machine<'a>, Rc<Restore>);

impl UploadBackup<'_> {
    fn room(&self) -> Result<Script> {
        let Self(machine, restore) = self;
        let (aside, data_dir) = (restore.aside(), storage::current_data_dir(*machine)?.unwrap_or_default());
        let mut needs = Script::new(
            r#"needs "$backups" "$(size_of /etc/kubernetes)"; [ -z "$data" ] || needs_to_move "$data/member" "$aside""#,
        );
        if restore.stages_backup_on(*machine) {
            needs = needs.then(r#"snapshot=${snapshot:-$(size_of "$data/member/snap/db")}; needs /var/lib/kprov "$snapshot""#);
        }
        if restore.restores_data_on(*machine) {
            let wanted = storage::configured_data_dir(machine.inventory)?;
            needs = needs
                .then(r#"needs "$wanted" $((snapshot + log))"#)
                .with("wanted", wanted)
                .with("log", ETCD_LOG_KIB);
        }
        let snapshot =
            restore.backup.as_ref().map(|backup| backup.snapshot_bytes().div_ceil(1024).to_string());
        let script = room::functions().then(needs).with("snapshot", snapshot.unwrap_or_default());
        Ok(script.with("data", data_dir).with("aside", aside).with("backups", paths::BACKUPS))
    }

    fn marks(&self) -> [String; 2] {
        [format!("{}/id", self.1.draft()), format!("{}/id", paths::STAGED_BACKUP)]
    }
}

impl Resource for UploadBackup<'_> {
    fn probe(&self) -> Probe {
        let room = self.room().unwrap_or_else(|error| Script::new("fail").arg(error.in_one_line()));
        Probe::paths(self.marks()).command("room", room)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(machine, restore) = self;
        let measured = seen.output("room")?.or_fail("cannot tell how much room the host has")?;
        room::check(&measured.text())?;
        let mut change = Change::new(format!("copy the host's keys to {}", restore.aside()));
        change.then(restore.script(*machine, Script::new(r#"keep_keys "$aside""#))?);
        let is_staged = self.marks().iter().any(|mark| seen.text(mark).trim() == restore.record.id);
        match &restore.backup {
            _ if is_staged || !restore.stages_backup_on(*machine) => {}
            Some(backup) => {
                change.summary += &format!(", and upload the backup made on {}", backup.created);
                let script = sh!("unpack").with("draft", restore.draft()).with("id", &restore.record.id);
                let (name, parts) = (backup.path.display().to_string(), vec![Part::Stream(backup.clone())]);
                let payload = Payload { name, parts, sha256: None };
                change
                    .then(Action::Feed { payload, script: script.with("etcd_sha256", &backup.etcd_sha256) });
            }
            None => {
                let has_data = r#"[ "$is_survivor" = false ] || [ -s "$etcd_data/member/snap/db" ] || fail "this host has no data of etcd's""#;
                change.then(restore.script(*machine, Script::new(has_data).then("stage_keys_of_member"))?);
            }
        }
        if restore.restores_data_on(*machine) {
            let look = Script::new(NOTE_LACK)
                .then(etcd::with_tools(*machine, &["note_lack"])?)
                .with("draft", restore.draft());
            change.long("looking for etcd's tools", DEADLINE, look);
        }
        Ok(change.proven())
    }
}

struct Tools<'a>(Machine<'a>, Rc<Restore>);

impl Resource for Tools<'_> {
    fn probe(&self) -> Probe {
        Probe::paths([format!("{}/lacks-tools", self.1.draft())])
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        match seen.files.is_empty() {
            true => Ok(Need::Nothing),
            false => Release::of_etcd_tools(self.0).need(&Observation::default()),
        }
    }

    fn may_run(&self, _: &[&str]) -> Option<String> {
        Some("install etcd's tools, if its image has none that can restore".into())
    }
}

/// The probe is that of `etcd::storage`, here and below.
struct Trial<'a>(Machine<'a>, Rc<Restore>, Probe);

impl Resource for Trial<'_> {
    fn probe(&self) -> Probe {
        self.2.clone()
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(machine, restore, _) = self;
        let mut change = Change::new("try etcd's restore in a scratch folder");
        let script = etcd::on_snapshot(
            *machine,
            "try_snapshot",
            &restore.draft(),
            &storage::wanted_data_dir(*machine, seen)?,
        )?;
        change.long("trying the restore", DEADLINE, script);
        Ok(change.proven())
    }

    /// The host's kubeadm may be of another version until the tasks before this one have run.
    fn plan(&self, _: &Observation) -> Result<Need> {
        self.need(&Observation::default())
    }
}

struct TakeApart<'a>(Machine<'a>, Rc<Restore>, Probe);

impl Resource for TakeApart<'_> {
    fn probe(&self) -> Probe {
        self.2.clone().path(paths::LAST_RESTORE)
    }

    fn need(&self, seen: &Observation) -> Result<Need> {
        let Self(machine, restore, _) = self;
        if seen.text(paths::LAST_RESTORE).trim() == restore.record.id {
            return Ok(Need::Nothing);
        }
        if !restore.takes_apart(*machine) {
            let mut change = Change::new("have the kubelet restart, since it knows of a newer state");
            change.then(Step::put_record(&paths::pending(STALE_KUBELET), ""));
            change.then(Step::put_record(paths::LAST_RESTORE, &restore.record.id));
            return Ok(change.into());
        }
        let mut change =
            Change::new(format!("take Kubernetes off the host, and keep its data in {}", restore.aside()));
        let is_plain = restore.backup.as_ref().is_some_and(|backup| !backup.encrypted);
        if is_plain
            && machine.inventory.cluster.encrypt_secrets == Some(true)
            && machine.name() == restore.record.lead
        {
            change.then(Step::put_record(&paths::pending(encryption::REWRITE), ""));
            change
                .warnings
                .push("the backup's Secrets are not encrypted; the next `kprov apply` encrypts them".into());
        }
        let data_dir = machine.holds_etcd().then(|| storage::wanted_data_dir(*machine, seen)).transpose()?;
        let script = restore.script(*machine, Script::new("take_apart").args(data_dir))?;
        change.long("taking Kubernetes off the host", DEADLINE, script);
        Ok(change.into())
    }

    fn plan(&self, seen: &Observation) -> Result<Need> {
        self.need(&seen.without_outputs())
    }
}
