//! Runs a script once for all the hosts that ask for it at the same moment.

use std::cell::RefCell;
use std::collections::HashMap;

use tokio::sync::oneshot;

use super::GATHERING;
use crate::diagnostic::Result;
use crate::shell::{Output, Script};
use crate::transport::Session;

type Asking = (String, oneshot::Sender<Output>);

#[derive(Default)]
pub struct Merger(RefCell<HashMap<Script, Vec<Asking>>>);

impl Merger {
    /// If the script fails for several words, it runs again for each alone, so that only the right hosts fail.
    pub async fn run(&self, session: &Session<'_>, script: &Script, word: &str) -> Result<Output> {
        let (sender, receiver) = oneshot::channel();
        self.0.borrow_mut().entry(script.clone()).or_default().push((word.into(), sender));
        tokio::time::sleep(GATHERING).await;
        let asking = self.0.borrow_mut().remove(script);
        if let Some(asking) = asking.filter(|asking| asking.len() > 1) {
            let (words, senders): (Vec<String>, Vec<_>) = asking.into_iter().unzip();
            if let Some(output) = session.run(script.clone().over(words)).await.ok().filter(Output::succeeded)
            {
                senders.into_iter().for_each(|sender| drop(sender.send(output.clone())));
            }
        }
        match receiver.await {
            Ok(output) => Ok(output),
            Err(_) => session.run(script.clone().over([word])).await,
        }
    }
}
