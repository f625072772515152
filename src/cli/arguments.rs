//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::answer::Answering;
use super::apply::Apply;
use super::doctor::Doctor;
use super::exec::Exec;
use super::plan::Plan;
use super::remote::{Local, Remote};
use super::remove::Remove;
use super::reset::Reset;
use super::restore::Restore;
use crate::report::drawing::Format;

const EXIT_STATUS: &str =
    "Exit status: 0 done; 1 failed; 2 wrong usage or input, nothing touched; 3 done, but read the report.";

/// Turns Linux servers that answer on SSH into a Kubernetes cluster, and keeps it equal to one file.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a short starter inventory
    Init {
        #[arg(default_value = "inventory.toml")]
        file: PathBuf,
    },
    /// Report every mistake in an inventory, without connecting
    Check {
        #[command(flatten)]
        local: Local,
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
    },
    /// Print the effective settings, with layers resolved and secrets masked
    Show(Local),
    /// Print one value, and each layer or patch that touched it
    Explain {
        #[command(flatten)]
        local: Local,
        host: String,
        /// A setting, such as `dns.search`, or a patched path, such as `kubelet.maxPods`
        key: String,
    },
    /// Write a host's files below a folder, merging with those already there
    Render {
        inventory: PathBuf,
        #[arg(long)]
        host: String,
        /// The folder that stands for the host's /
        #[arg(long, value_name = "DIR")]
        root: PathBuf,
    },
    /// Draw the task graph of a first run
    Graph {
        inventory: PathBuf,
        #[arg(long, value_enum, default_value = "mermaid")]
        format: Format,
        /// Draw only these hosts
        #[arg(long, value_name = "HOSTS")]
        limit: Vec<String>,
    },
    /// Show what `apply` would do, and change nothing
    Plan(Plan),
    /// Install, add hosts, reconfigure or upgrade, and then verify
    Apply(Apply),
    /// Report what would block or break an upgrade, and change nothing; the status is 3 with a blocker
    UpgradeCheck(super::upgrade_check::UpgradeCheck),
    /// Check the cluster end to end, with test pods
    Verify(Remote),
    /// Fetch admin access, or issue a kubeconfig for a person
    Kubeconfig(super::kubeconfig::Arguments),
    /// Run a command on the selected hosts
    Exec(Exec),
    /// Run a playbook of your own, or one that is built in
    Run(super::run::Run),
    /// Print a table of hosts, versions, readiness, etcd, certificate dates and stopped services
    Status {
        #[command(flatten)]
        remote: Remote,
        #[command(flatten)]
        more: super::several::More,
        /// Exit with status 3 if `doctor` would have a finding
        #[arg(long)]
        exit_code: bool,
    },
    /// Find what is wrong with the cluster, causes first, each with its fix; the status is 3 with any finding
    Doctor(Doctor),
    /// Print who changed the cluster, when, from which commit and why
    History(super::history::History),
    /// Drain hosts, take them out of the cluster and wipe them
    Remove(Remove),
    /// Wipe the hosts of --limit, or --all
    Reset(Reset),
    /// Check or renew certificates, or rotate the CAs
    #[command(subcommand)]
    Certs(Certs),
    /// Rotate the service account key or the encryption key
    #[command(subcommand)]
    Keys(Keys),
    /// Back the cluster up, restore it, or defragment etcd
    #[command(subcommand)]
    Etcd(Etcd),
    /// Take over a running cluster that kubeadm or kubespray made
    Adopt(super::adopt::Adopt),
    /// Write one file with everything that an air-gapped install needs
    Bundle(super::bundle::Bundle),
    /// Print cloud-init or a script with which a worker joins by itself
    UserData(super::user_data::UserData),
    /// Write an inventory from another tool's
    #[command(subcommand)]
    Import(super::import::Import),
    /// Print the default versions of programs and add-ons, and which work with each Kubernetes
    Versions(super::versions::Versions),
    /// Print the JSON Schema of inventories or playbooks, for an editor
    Schema(super::schema::Schema),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each command into this folder instead
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum Certs {
    /// List every certificate's expiry; the status is 3 if one is missing or has less than 30 days left
    Check(Remote),
    /// Renew them from the same CAs, also when they have expired or are missing
    Renew {
        #[command(flatten)]
        remote: Remote,
        #[command(flatten)]
        answer: Answering,
    },
    /// Replace the CAs in three stages: trust both, reissue every certificate, distrust the old
    RotateCa(super::rotate_ca::RotateCa),
}

#[derive(Subcommand)]
pub enum Keys {
    /// Replace a key, one control plane at a time; the status is 3 while the old one is still trusted
    Rotate(super::keys::Arguments),
}

#[derive(Subcommand)]
pub enum Etcd {
    /// Fetch a verified snapshot with the PKI and the encryption key, or check a backup
    Backup(super::backup::Arguments),
    /// Give unused space back, one member at a time and the leader last, and clear a NOSPACE alarm
    Defrag {
        #[command(flatten)]
        remote: Remote,
        #[command(flatten)]
        answer: Answering,
    },
    /// Bring the cluster back from a backup, or from a surviving member
    Restore(Restore),
}

impl Command {
    pub fn wants_json(&self) -> bool {
        match self {
            Self::Bundle(arguments) => arguments.local.wants_json(),
            Self::Import(source) => source.wants_json(),
            Self::Check { local, .. } | Self::Show(local) | Self::Explain { local, .. } => local.wants_json(),
            _ => self.remote().is_some_and(|remote| remote.local.wants_json()),
        }
    }

    /// Of a command that reaches hosts.
    pub fn remote(&self) -> Option<&Remote> {
        match self {
            Self::Init { .. } | Self::Render { .. } | Self::Graph { .. } | Self::Versions(_) => None,
            Self::Schema(_) | Self::Completions { .. } | Self::Man { .. } => None,
            Self::Bundle(_) | Self::Import(_) | Self::Check { .. } | Self::Show(_) | Self::Explain { .. } => {
                None
            }
            Self::Adopt(arguments) => Some(&arguments.remote),
            Self::Certs(Certs::RotateCa(arguments)) => Some(&arguments.remote),
            Self::Etcd(Etcd::Backup(arguments)) => Some(&arguments.remote),
            Self::History(arguments) => Some(&arguments.remote),
            Self::Kubeconfig(arguments) => Some(&arguments.remote),
            Self::Keys(Keys::Rotate(arguments)) => Some(&arguments.remote),
            Self::UpgradeCheck(arguments) => Some(&arguments.remote),
            Self::UserData(arguments) => Some(&arguments.remote),
            Self::Plan(Plan { remote, .. })
            | Self::Apply(Apply { remote, .. })
            | Self::Exec(Exec { remote, .. })
            | Self::Run(super::run::Run { remote, .. })
            | Self::Remove(Remove { remote, .. })
            | Self::Reset(Reset { remote, .. })
            | Self::Certs(Certs::Check(remote) | Certs::Renew { remote, .. })
            | Self::Etcd(Etcd::Restore(Restore { remote, .. }))
            | Self::Etcd(Etcd::Defrag { remote, .. })
            | Self::Doctor(Doctor { remote, .. })
            | Self::Status { remote, .. }
            | Self::Verify(remote) => Some(remote),
        }
    }
}
