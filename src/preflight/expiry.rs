//! Certificates that have expired, or soon will. An API that is down for this reason is no missing cluster.

use super::refusal;
use crate::diagnostic::Findings;
use crate::facts::Survey;
use crate::facts::certificates::WARNING_DAYS;
use crate::text::joined;

pub fn check(survey: &Survey, findings: &mut Findings) {
    for machine in survey.machines().filter(|machine| machine.facts.is_node()) {
        let all = &machine.facts.certificates;
        let Some(first) =
            all.iter().min_by_key(|one| &one.expires).filter(|one| one.days_left < WARNING_DAYS)
        else {
            continue;
        };
        let alike =
            all.iter().filter(|one| one.days_left < WARNING_DAYS && one.has_expired() == first.has_expired());
        let names = joined(alike.map(|one| one.name()), ", ");
        let hint = match first.is_ca {
            true => "kprov does not replace a CA; see the Kubernetes manual on rotating one".into(),
            false => format!("run `kprov certs renew {}`", survey.inventory.file()),
        };
        match first.has_expired() {
            true => findings.error(refusal(
                machine,
                format!("certificates expired on {}: {names}", first.expires),
                hint,
            )),
            false => findings.warn(refusal(
                machine,
                format!("certificates expire on {}: {names}", first.expires),
                hint,
            )),
        }
    }
}
