//! What resolvers cut off without a word.

use super::lists::{Kind, Lists};

const MAX_NAMESERVERS: usize = 3;
const KUBELET_MAX_DOMAINS: usize = 32;
const KUBELET_MAX_CHARACTERS: usize = 2048;
const MUSL_MAX_LINE: usize = 255;

pub fn exceeded(lists: &Lists, cluster_domain: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(unused @ [_, ..]) = lists.of(Kind::Nameserver).get(MAX_NAMESERVERS..) {
        let unused = unused.join(", ");
        warnings.push(format!(
            "glibc and the kubelet stop at the limit of 3 name servers, so {unused} will not be asked"
        ));
    }
    // A pod's search line starts with three domains of the cluster's.
    let search = lists.of(Kind::Search);
    let in_pod =
        format!("default.svc.{cluster_domain} svc.{cluster_domain} {cluster_domain} {}", search.join(" "));
    if search.len() + 3 > KUBELET_MAX_DOMAINS || in_pod.len() > KUBELET_MAX_CHARACTERS {
        warnings.push(format!(
            "with the cluster's 3, these {} search domains pass the kubelet's limit of 32 domains and 2048 characters, so pods lose the last ones",
            search.len()
        ));
    } else if "search \n".len() + in_pod.len() > MUSL_MAX_LINE {
        warnings.push(
            "a pod's search line will pass musl's limit of 255 bytes, so Alpine images will ignore all of it"
                .into(),
        );
    }
    warnings
}
