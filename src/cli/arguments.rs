//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::facts::survey::Losses;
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
    Check(Local),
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
    /// Check the cluster end to end, with test pods
    Verify(Remote),
    /// Fetch admin access
    Kubeconfig {
        #[command(flatten)]
        remote: Remote,
        /// Where to write it, with mode 0600, or `-` for stdout [default: CLUSTER.kubeconfig]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Run a command on the selected hosts
    Exec(Exec),
    /// Run a playbook of your own, or one that is built in
    Run(super::run::Run),
    /// Print a table of hosts, versions, readiness, etcd and certificate dates
    Status(Remote),
    /// Drain hosts, take them out of the cluster and wipe them
    Remove(Remove),
    /// Wipe the hosts of --limit, or --all
    Reset(Reset),
    /// Check or renew certificates
    #[command(subcommand)]
    Certs(Certs),
    /// Back the cluster up, or restore it
    #[command(subcommand)]
    Etcd(Etcd),
    /// Take over a running cluster that kubeadm or kubespray made
    Adopt(super::adopt::Adopt),
    /// Write one file with everything that an offline install needs
    Bundle(super::bundle::Bundle),
    /// Print cloud-init or a script with which a worker joins by itself
    UserData(super::user_data::UserData),
    /// Write an inventory from another tool's
    #[command(subcommand)]
    Import(super::import::Import),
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
    /// List every certificate's expiry; the status is 3 if one has less than 30 days left
    Check(Remote),
    /// Renew them from the same CAs, also when they have expired
    Renew {
        #[command(flatten)]
        remote: Remote,
        /// Restart the control planes without asking
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Subcommand)]
pub enum Etcd {
    /// Fetch a verified snapshot with the PKI and the encryption key
    Backup {
        #[command(flatten)]
        remote: Remote,
        /// Where to write it, with mode 0600 [default: CLUSTER-TIME.tar]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Bring the cluster back from a backup, or from a surviving member
    Restore(Restore),
}

#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    pub remote: Remote,
    /// A file that `etcd backup`, the backup timer or an upgrade made
    #[arg(required_unless_present = "from_member", conflicts_with = "from_member")]
    pub backup: Option<PathBuf>,
    /// When the quorum is lost: use this host's data
    #[arg(long, value_name = "HOST")]
    pub from_member: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    pub remote: Remote,
    #[arg(required = true)]
    pub hosts: Vec<String>,
    /// Accept nodes that the inventory no longer lists; they are neither drained nor wiped
    #[arg(long)]
    pub unlisted: bool,
    #[command(flatten)]
    pub losses: Losses,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Reset {
    #[command(flatten)]
    pub remote: Remote,
    /// Wipe every host of the inventory
    #[arg(long)]
    pub all: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(Args)]
pub struct Local {
    pub inventory: PathBuf,
    #[arg(long, value_enum, default_value = "text")]
    output: Output,
}

impl Local {
    pub fn wants_json(&self) -> bool {
        self.output == Output::Json
    }
}

#[derive(Args)]
pub struct Remote {
    #[command(flatten)]
    pub local: Local,
    /// Names, roles, groups or globs, joined by commas; `!` leaves out
    #[arg(long, value_name = "HOSTS")]
    pub limit: Vec<String>,
    /// How many hosts to work on at once
    #[arg(long, value_name = "N", default_value = "50")]
    pub parallel: NonZeroUsize,
    /// Trust and record the key of a host that is not in known_hosts yet
    #[arg(long)]
    pub accept_new_host_keys: bool,
    /// Read this in place of ~/.ssh/config, as `ssh -F` does; `none` reads no file
    #[arg(long, value_name = "FILE", value_parser = config_file)]
    pub ssh_config: Option<PathBuf>,
    #[command(flatten)]
    pub timing: super::timing::Timing,
}

fn config_file(path: &str) -> std::io::Result<PathBuf> {
    if path == "none" { Ok(path.into()) } else { std::fs::metadata(path).map(|_| path.into()) }
}

#[derive(Args)]
pub struct Steering {
    #[command(flatten)]
    pub losses: Losses,
    #[command(flatten)]
    pub removals: crate::addon::removal::Removals,
    /// Take programs, images, charts and manifests from this bundle, and download nothing
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
    /// Let these hosts join again, which `remove` took out
    #[arg(long, value_delimiter = ',', value_name = "HOSTS")]
    pub rejoin: Vec<String>,
    /// Run only the tasks with these names or tags, and skip verification
    #[arg(long, value_delimiter = ',')]
    pub tags: Vec<String>,
    /// Leave out the tasks with these names or tags, and skip verification
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    pub skip_tags: Vec<String>,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub steering: Steering,
    /// Exit with status 3 if there are changes
    #[arg(long)]
    pub exit_code: bool,
    /// Save the plan, without secrets, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub steering: Steering,
    /// Change live members without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Go ahead without asking if the changes are those of this saved plan, and refuse if not
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
}

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    pub remote: Remote,
    /// Run it as root
    #[arg(long)]
    pub sudo: bool,
    /// End it after this long
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
    /// One argument is a shell line; several are a program and its arguments
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

impl Command {
    pub fn wants_json(&self) -> bool {
        match self {
            Self::Bundle(arguments) => arguments.local.wants_json(),
            Self::Import(source) => source.wants_json(),
            Self::Check(local) | Self::Show(local) | Self::Explain { local, .. } => local.wants_json(),
            _ => self.remote().is_some_and(|remote| remote.local.wants_json()),
        }
    }

    /// Of a command that reaches hosts.
    pub fn remote(&self) -> Option<&Remote> {
        match self {
            Self::Init { .. } | Self::Render { .. } | Self::Graph { .. } => None,
            Self::Schema(_) | Self::Completions { .. } | Self::Man { .. } => None,
            Self::Bundle(_) | Self::Import(_) | Self::Check(_) | Self::Show(_) | Self::Explain { .. } => None,
            Self::Adopt(arguments) => Some(&arguments.remote),
            Self::UserData(arguments) => Some(&arguments.remote),
            Self::Plan(Plan { remote, .. })
            | Self::Apply(Apply { remote, .. })
            | Self::Exec(Exec { remote, .. })
            | Self::Run(super::run::Run { remote, .. })
            | Self::Remove(Remove { remote, .. })
            | Self::Reset(Reset { remote, .. })
            | Self::Certs(Certs::Check(remote) | Certs::Renew { remote, .. })
            | Self::Etcd(Etcd::Backup { remote, .. } | Etcd::Restore(Restore { remote, .. }))
            | Self::Status(remote)
            | Self::Verify(remote)
            | Self::Kubeconfig { remote, .. } => Some(remote),
        }
    }
}
