//! The operator's wish that the run should end.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    /// Drops `work` if the stop comes first.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut receiver = self.0.subscribe();
        tokio::select! {
            result = work => Some(result),
            _ = receiver.wait_for(|is_requested| *is_requested) => None,
        }
    }
}
