//! Room, inodes and write access on the disks that Kubernetes writes to.

use indexmap::IndexMap;

use super::commands;
use super::finding::{Finding, Part};
use crate::facts::{Machine, Observation, Probe};
use crate::inventory::host::ContainerRuntime;
use crate::kubeadm::etcd::storage;
use crate::text::{joined, size};

const DISKS: &str = "disks";

/// etcd sets 64 MB aside for each file of its log.
const FULL_BYTES: u64 = 100 << 20;
/// Above this, a tenth of a large disk is plenty, and the kubelet reports its own threshold.
const LOW_BYTES: u64 = 5 << 30;
const FULL_INODES: u64 = 100;

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub mount: String,
    pub bytes: u64,
    pub free_bytes: u64,
    inodes: u64,
    free_inodes: u64,
    is_read_only: bool,
    folders: Vec<String>,
}

/// Each with what stops when it cannot be written.
fn folders(machine: Machine) -> Vec<(String, Vec<Part>)> {
    let mut folders = Vec::new();
    if let Some(runtime) = machine.runtime().map(|_| machine.running_runtime()) {
        let images = if runtime == ContainerRuntime::CriO {
            "/var/lib/containers"
        } else {
            machine.facts.data_dirs.containerd()
        };
        let pods =
            vec![Part::Runtime, Part::Kubelet, Part::Etcd, Part::ApiServer, Part::Controllers, Part::Node];
        let of_pods = [images, machine.facts.data_dirs.kubelet(), "/var/log", "/run"];
        folders.extend(of_pods.map(|folder| (folder.to_owned(), pods.clone())));
    }
    let etcd = storage::current_data_dir(machine).ok().flatten();
    folders.extend(etcd.map(|folder| (folder, vec![Part::Etcd])));
    folders.extend(["/etc/kubernetes", "/var/lib/kprov"].map(|folder| (folder.to_owned(), Vec::new())));
    folders
}

pub fn probe(machine: Machine) -> Probe {
    Probe::default().command(DISKS, sh!("disks").over(folders(machine).into_iter().map(|(folder, _)| folder)))
}

/// Empty if df fails, which `findings` reports.
pub fn parse(seen: &Observation) -> Vec<Disk> {
    let (printed, mut disks) = (seen.printed(DISKS).unwrap_or_default(), IndexMap::<String, Disk>::new());
    for line in printed.lines() {
        let [numbers, folder, mount] = line.splitn(3, " /").collect::<Vec<_>>()[..] else { continue };
        // A file system with no fixed number of inodes prints 0 or a dash.
        let numbers = numbers.split_whitespace().map(|number| number.parse().unwrap_or_default());
        let [bytes, free_bytes, inodes, free_inodes] = numbers.collect::<Vec<u64>>()[..] else { continue };
        let (folder, mount) = (format!("/{}", folder.trim()), format!("/{}", mount.trim()));
        let new = Disk { mount: mount.clone(), bytes, free_bytes, inodes, free_inodes, ..Disk::default() };
        let disk = disks.entry(mount).or_insert(new);
        disk.is_read_only |= printed.lines().any(|line| line.strip_prefix("read-only ") == Some(&folder));
        disk.folders.push(folder);
    }
    disks.into_values().collect()
}

fn quote_largest(finding: &mut Finding, printed: &str) {
    let files = printed.lines().filter_map(|line| line.split_once(' '));
    finding.add_evidence(
        files.filter_map(|(bytes, path)| Some(format!("{path} has {}", size(bytes.parse().ok()?)))),
    );
}

fn judge(machine: Machine, disk: &Disk) -> Option<Finding> {
    let name = format!("the disk at {}", disk.mount);
    let room = format!("{} of {} are free", size(disk.free_bytes), size(disk.bytes));
    let inodes = format!("{} of {} inodes are free", disk.free_inodes, disk.inodes);
    let (is_low, has_few_inodes) = (disk.free_bytes < disk.bytes / 10, disk.free_inodes < disk.inodes / 20);
    let with_largest = |finding: Finding| {
        let find = sh!("largest_files").with("mount", &disk.mount);
        finding
            .evidence([&room])
            .advice("grow the disk, or delete files there, but none of etcd's")
            .follow_up(machine.name(), find, quote_largest)
    };
    let with_inodes = |finding: Finding| {
        finding.evidence([&inodes]).advice("delete the small files that `du --inodes -x` finds there")
    };
    let broken = |problem: &str| {
        let stops = folders(machine).into_iter().filter(|(folder, _)| disk.folders.contains(folder));
        let finding = Finding::error(Part::Disk, format!("{name} {problem}"));
        finding.breaks(stops.flat_map(|(_, parts)| parts)).command(commands::apply(machine.inventory))
    };
    let finding = match () {
        () if disk.is_read_only => broken("is read-only")
            .advice("look for I/O errors in `dmesg`, repair the file system, and mount it for writing"),
        () if is_low && disk.free_bytes < FULL_BYTES => with_largest(broken("is full")),
        () if has_few_inodes && disk.free_inodes < FULL_INODES => {
            with_inodes(broken("has run out of inodes"))
        }
        () if is_low && disk.free_bytes < LOW_BYTES => {
            with_largest(Finding::warning(Part::Disk, format!("{name} is nearly full")))
        }
        () if has_few_inodes => {
            with_inodes(Finding::warning(Part::Disk, format!("{name} is short of inodes")))
        }
        () => return None,
    };
    Some(finding.evidence([format!("it holds {}", joined(&disk.folders, ", "))]))
}

pub fn findings(machine: Machine, disks: &[Disk]) -> Vec<Finding> {
    if disks.is_empty() {
        let finding = Finding::error(Part::Disk, "df does not tell how much room the disks have");
        return vec![finding.advice("look for a mount that hangs")];
    }
    disks.iter().filter_map(|disk| judge(machine, disk)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::Fixture;

    #[test]
    fn a_disk_is_judged_by_its_bytes_and_inodes_and_a_large_or_tiny_one_fairly() {
        let cluster = Fixture::of(&["cp1"]);
        let survey = cluster.survey(&[]);
        for (row, problem) in [
            ("20000000000 4096 1000000 900000", "the disk at /my disk is full"),
            ("20000000000 1000000000 1000000 900000", "the disk at /my disk is nearly full"),
            ("20000000000 9000000000 1000000 0", "the disk at /my disk has run out of inodes"),
            ("9000000000000 100000000000 - -", ""),
            ("50000000 49000000 0 0", ""),
        ] {
            let seen =
                Observation::default().with_output(DISKS, &format!("Size\n{row} /var/lib/etcd  /my disk"));

            let found = findings(survey.machines().next().unwrap(), &parse(&seen));

            assert_eq!(joined(found.iter().map(|one| &one.problem), ""), problem);
        }
    }
}
