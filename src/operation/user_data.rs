//! `user-data`: makes a token, and what a worker boots with. It changes no host, so it takes no lock.

use std::time::Duration;

use super::{Pipeline, Result, bad_input};
use crate::diagnostic::Diagnostic;
use crate::engine::Scope;
use crate::facts::{Facts, Survey};
use crate::inventory::Host;
use crate::inventory::values::Endpoint;
use crate::kubeadm::config::JoinSecrets;
use crate::kubeadm::version;
use crate::plan::edits::Edits;
use crate::plan::graph::Graph;
use crate::playbook;
use crate::user_data::token::Token;
use crate::user_data::{self, Format, Joining};

pub struct Request<'a> {
    pub group: &'a str,
    /// The host that stands for the group's nodes.
    pub stand_in: &'a Host,
    pub endpoint: &'a Endpoint,
    pub ttl: Duration,
    pub embeds_ca: bool,
    pub format: Format,
    /// Everything is checked, but the cluster does not get the token.
    pub is_dry: bool,
}

pub struct Issued {
    pub text: String,
    pub token: Token,
    pub ca: String,
    /// The control plane that makes the token.
    pub lead: String,
}

pub async fn issue(pipeline: &Pipeline<'_>, mut scope: Scope<'_>, request: &Request<'_>) -> Result<Issued> {
    let (host, inventory) = (request.stand_in, scope.inventory);
    Survey::offline(inventory, &[])?.machine(host).map(user_data::check).transpose().map_err(bad_input)?;
    scope.does_without_control_planes = false;
    scope.selected.retain(|host| host.is_control_plane());
    let (fleet, mut surveyed) = pipeline.survey_cluster(&scope).await?;
    surveyed.survey.facts.insert(&host.name, Facts::default());
    surveyed.survey.selected = [host.name.as_str()].into();
    let survey = &surveyed.survey;
    let (Some(view), Some(machine)) = (&survey.view, survey.machine(host)) else {
        return Err(Diagnostic::new("the API does not answer, so no token can be made")
            .hint("see `kprov status`")
            .into());
    };
    if let Some(running) =
        version::of_cluster(survey).filter(|running| *running != inventory.cluster.kubernetes)
    {
        let error =
            Diagnostic::new(format!("the cluster runs {running}, not {}", inventory.cluster.kubernetes));
        return Err(bad_input(error.hint("run `kprov apply` first")));
    }

    let token = Token::new(survey, JoinSecrets::fresh(&view.ca)?, request.ttl);
    let joining = Joining {
        machine,
        endpoint: request.endpoint.clone(),
        ca: request.embeds_ca.then_some(&view.ca),
        token: &token,
    };
    let text = joining
        .render(&Graph::new(&playbook::tasks()?, survey, Edits::Made)?, request.format)
        .map_err(bad_input)?;
    if !request.is_dry {
        let made =
            fleet.session(&survey.lead.name)?.run(survey.kubectl().then(token.create(request.group))).await?;
        made.or_fail("cannot make the token")?;
    }
    joining.warnings().iter().for_each(|warning| pipeline.warn(warning));
    Ok(Issued { text, token, ca: view.ca.clone(), lead: survey.lead.name.clone() })
}
