//! Logging in with a password, sent outright or in answer to the server's questions.

use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Challenge};

use super::{LOST, Login, within};
use crate::diagnostic::{Context, Result};
use crate::transport::hop::Method;

/// More rounds of keyboard-interactive than any set-up of PAM has.
const MAX_ROUNDS: usize = 8;

impl Login<'_> {
    async fn password(&self) -> Result<Option<String>> {
        let hop = self.hop;
        let place = if hop.is_bastion { hop.title() } else { "the hosts".into() };
        match &hop.password {
            Some(secret) => secret.reveal().map(Some),
            None if hop.may_ask => {
                Ok(self.prompts.once(&format!("SSH password of {} on {place}: ", hop.user)).await)
            }
            None => Ok(None),
        }
    }

    /// `None` if there is nothing to answer with.
    pub(super) async fn with_password(&mut self, method: Method) -> Result<Option<AuthResult>> {
        let hop = self.hop;
        match method {
            Method::Password => {
                let Some(password) = self.password().await? else { return Ok(None) };
                within(hop, self.connection.authenticate_password(&hop.user, password))
                    .await?
                    .context(LOST)
                    .map(Some)
            }
            Method::Interactive if hop.password.is_some() || hop.may_ask && self.prompts.can_ask() => {
                self.converse().await
            }
            _ => Ok(None),
        }
    }

    async fn converse(&mut self) -> Result<Option<AuthResult>> {
        let hop = self.hop;
        let mut challenge =
            within(hop, self.connection.authenticate_keyboard_interactive_start(&hop.user, None)).await?;
        for round in 0..MAX_ROUNDS {
            let questions = match challenge.context(LOST)? {
                Challenge::Success => return Ok(Some(AuthResult::Success)),
                Challenge::Failure { .. } if round == 0 => break,
                Challenge::Failure { remaining_methods, partial_success } => {
                    return Ok(Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
                Challenge::InfoRequest { prompts, .. } => prompts,
            };
            let mut answers = Vec::new();
            for question in questions.iter().map(|question| &question.prompt) {
                // The question may be in any language, so a password that is set answers the first.
                let wants_password =
                    hop.password.is_some() || question.to_lowercase().starts_with("password");
                answers.push(match round == 0 && answers.is_empty() && wants_password {
                    true => self.password().await?,
                    false => self.prompts.afresh(&format!("({}@{}) {question}", hop.user, hop.host)).await,
                });
            }
            let answers = answers.into_iter().map(Option::unwrap_or_default).collect();
            challenge =
                within(hop, self.connection.authenticate_keyboard_interactive_respond(answers)).await?;
        }
        Ok(None)
    }
}
