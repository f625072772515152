//! The second operation of a removal: the hosts that stay forget those that left.

use crate::diagnostic::Diagnostic;
use crate::engine::Scope;
use crate::facts::{Survey, unfinished};
use crate::inventory::network::Plugin;
use crate::kubeadm::phases::KubeadmAddOn;
use crate::operation::apply::{Apply, Selection};
use crate::operation::common_tasks::closing;
use crate::operation::guards::Rules;
use crate::operation::{Approval, Operation, Result, Start};
use crate::plan::review::{Entry, Shown};
use crate::playbook::Task;
use crate::resource::Step;
use crate::shell::Script;
use std::rc::Rc;

/// The tasks whose result depends on who is in the cluster.
const MEMBERSHIP_TAGS: [&str; 4] = ["endpoint", "firewall", "routes", "kube-proxy"];
const FINISH: &str = "finish";

pub struct UpdateOthers<'a>(Apply<'a>);

impl<'a> UpdateOthers<'a> {
    pub fn new(scope: Scope<'a>) -> Result<Self> {
        let selection = Selection { tags: MEMBERSHIP_TAGS.map(String::from).into(), ..Selection::default() };
        Ok(Self(Apply::new(scope, selection)?))
    }
}

const OVN_MEMBER: &str = "kube-ovn's two databases go on counting the control plane as a member: take it out with `kubectl ko nb kick ID` and `kubectl ko sb kick ID`, and then apply";

/// What the removal's one question shows of this operation.
pub fn preview(survey: &Survey, leaving: &[String]) -> Vec<Entry> {
    let inventory = survey.inventory;
    let staying = survey
        .selected_machines()
        .filter(|machine| machine.is_provisioned() && !leaving.contains(&machine.host.name));
    let loses_plane =
        leaving.iter().any(|name| survey.node(name).is_some_and(|node| node.is_control_plane()));
    let restarts_proxy =
        loses_plane && inventory.cluster.endpoint.is_none() && KubeadmAddOn::KubeProxy.is_wanted(inventory);
    let change = Shown {
        task: "endpoint".into(),
        summary: format!(
            "take {} out of the routes, the firewall and the ways to the API",
            leaving.join(", ")
        ),
        awaiting: Some("the removal".into()),
        warnings: Vec::from_iter(
            (loses_plane && inventory.network.plugin == Plugin::KubeOvn).then(|| OVN_MEMBER.into()),
        ),
        restarts: Vec::from_iter(restarts_proxy.then(|| "DaemonSet/kube-proxy".into())),
        ..Shown::default()
    };
    let finish = Shown {
        task: FINISH.into(),
        summary: "record that the removal is finished".into(),
        ..Shown::default()
    };
    vec![
        Entry { hosts: staying.map(|machine| machine.name().into()).collect(), change },
        Entry { hosts: vec![survey.lead.name.clone()], change: finish },
    ]
}

impl Operation for UpdateOthers<'_> {
    fn scope(&self) -> Scope<'_> {
        self.0.scope()
    }

    fn rules(&self) -> Rules {
        // The removal has warned of an unfinished upgrade already.
        Rules { finishes_upgrade: true, ..Rules::default() }
    }

    fn approval(&self) -> Approval<'_> {
        Approval::GivenEarlier
    }

    async fn tasks(&self, Start { pipeline, surveyed, .. }: Start<'_>) -> Result<Vec<Task>> {
        let (survey, leaving) = (&surveyed.survey, self.scope().leaving);
        if survey.view.is_none() {
            return Err(Diagnostic::new("the API does not answer")
                .hint("run again once `kprov status` shows that it does")
                .into());
        }
        let mut tasks = self.0.load_tasks(pipeline, survey).await?;
        let live = Rc::new(
            survey
                .machines()
                .filter(|machine| machine.is_provisioned())
                .map(|machine| machine.name().into())
                .collect(),
        );
        tasks.iter_mut().for_each(|task| task.only = Some(Rc::clone(&live)));

        let forget =
            Step::from(Script::new("rm -f").args(leaving.iter().map(|name| unfinished::removal_path(name))));
        let steps = survey.state_holders().map(|holder| forget.clone().on(holder.name())).collect();
        tasks.push(closing(FINISH, "removal", steps, survey, &tasks));
        Ok(tasks)
    }
}
