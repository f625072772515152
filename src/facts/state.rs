//! What a host is to the cluster, decided in one place from what was seen on it.
//!
//! Only `Failed` lets kprov clear a host unasked. So that state needs proof that kubeadm did not succeed, and
//! that no cluster ever ran from the host. A record that is merely missing proves neither.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HostState {
    #[default]
    Blank,
    /// An earlier run's kubeadm init or join is still at work.
    Bootstrapping,
    /// An init or join failed or was cut off, and the host holds nothing of a cluster that has run.
    Failed,
    /// An init failed or was cut off after its API came up. The cluster may be in use, so it is finished in place.
    PartlyInitialized,
    /// kubeadm is done, but the tasks after it are not.
    Joined,
    Member,
}

/// What an earlier run began on the host and has not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Attempt {
    #[default]
    None,
    Init,
    Join,
}

/// The kubeadm process of that attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Job {
    #[default]
    NoRecord,
    Running,
    Succeeded,
    /// It exited with an error, or died.
    Failed,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    pub attempt: Attempt,
    pub job: Job,
    pub has_kubelet_credentials: bool,
    /// The cluster's CA, or a manifest of the API server or etcd.
    pub has_cluster_files: bool,
    /// etcd's data, or kubeadm's log, shows that an API has stored objects.
    pub has_served: bool,
    /// Only a node is ever upgraded, so this outweighs what the job's record says.
    pub is_being_upgraded: bool,
    /// It is a member of etcd as a service, and has no other role.
    pub is_etcd_service_only: bool,
}

impl HostState {
    pub fn of(evidence: Evidence) -> Self {
        let Evidence { attempt, job, has_kubelet_credentials, has_cluster_files, .. } = evidence;
        let has_node_files = has_kubelet_credentials || has_cluster_files;
        match (attempt, job) {
            _ if evidence.is_etcd_service_only => Self::Member,
            (Attempt::None, _) if has_node_files => Self::Member,
            (Attempt::None, _) => Self::Blank,
            _ if has_node_files && evidence.is_being_upgraded => Self::Joined,
            (_, Job::Running) => Self::Bootstrapping,
            _ if !has_node_files => Self::Blank,
            (_, Job::Succeeded) => Self::Joined,
            (_, Job::NoRecord) if has_kubelet_credentials => Self::Joined,
            (Attempt::Init, _) if evidence.has_served => Self::PartlyInitialized,
            _ => Self::Failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first row that fits decides. Columns: attempt (`-`, init, join), job (`-`, running, succeeded, failed),
    /// and then credentials, cluster files, served, upgraded and etcd service as 0 or 1. `*` fits anything.
    const TABLE: [(&str, HostState); 15] = [
        ("******1", HostState::Member),
        ("-*00***", HostState::Blank),
        ("-******", HostState::Member),
        ("*r00***", HostState::Bootstrapping),
        ("**00***", HostState::Blank),
        ("*****1*", HostState::Joined),
        ("*r*****", HostState::Bootstrapping),
        ("*s*****", HostState::Joined),
        ("*-1****", HostState::Joined),
        ("i-011**", HostState::PartlyInitialized),
        ("if**1**", HostState::PartlyInitialized),
        ("i-010**", HostState::Failed),
        ("if**0**", HostState::Failed),
        ("j-01***", HostState::Failed),
        ("jf*****", HostState::Failed),
    ];

    fn every_combination() -> Vec<(String, Evidence)> {
        let mut all = Vec::new();
        for (first, attempt) in [('-', Attempt::None), ('i', Attempt::Init), ('j', Attempt::Join)] {
            for (second, job) in
                [('-', Job::NoRecord), ('r', Job::Running), ('s', Job::Succeeded), ('f', Job::Failed)]
            {
                all.extend((0..32).map(|bits: u8| {
                    let [
                        has_kubelet_credentials,
                        has_cluster_files,
                        has_served,
                        is_being_upgraded,
                        is_etcd_service_only,
                    ] = [16, 8, 4, 2, 1].map(|bit| bits & bit != 0);
                    let evidence = Evidence {
                        attempt,
                        job,
                        has_kubelet_credentials,
                        has_cluster_files,
                        has_served,
                        is_being_upgraded,
                        is_etcd_service_only,
                    };
                    (format!("{first}{second}{bits:05b}"), evidence)
                }));
            }
        }
        all
    }

    #[test]
    fn every_combination_of_evidence_has_the_tables_state() {
        for (key, evidence) in every_combination() {
            let fits =
                |row: &str| row.chars().zip(key.chars()).all(|(wanted, is)| wanted == '*' || wanted == is);
            let wanted = TABLE.iter().find(|(row, _)| fits(row)).map(|(_, state)| *state);

            assert_eq!(Some(HostState::of(evidence)), wanted, "{key}");
        }
    }

    #[test]
    fn a_host_that_created_a_cluster_which_has_served_is_never_cleared() {
        for (key, evidence) in every_combination() {
            let has_created_one = evidence.attempt != Attempt::Join && evidence.has_served;

            assert!(!has_created_one || HostState::of(evidence) != HostState::Failed, "{key}");
        }
    }
}
