//! Trying a download again, with backoff, for as long as its failure may pass.

use std::time::{Duration, SystemTime};

use reqwest::header::RETRY_AFTER;

use crate::diagnostic::{Diagnostic, Result};

const PAUSES_MS: [u64; 6] = [500, 1000, 2000, 4000, 8000, 16000];
/// Each try at a server that cannot be reached may take the whole connect timeout.
const RETRIES_OF_CONNECTION: usize = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub struct Failure {
    error: Diagnostic,
    /// How many more tries it is worth, counted from the first.
    retries: usize,
    /// What the server asked for.
    pause: Duration,
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self { error, retries: 0, pause: Duration::ZERO }
    }
}

impl Failure {
    pub fn passing(error: Diagnostic) -> Self {
        Self { retries: PAUSES_MS.len(), ..error.into() }
    }

    pub fn unreachable(error: Diagnostic) -> Self {
        Self { retries: RETRIES_OF_CONNECTION, ..error.into() }
    }

    pub fn of_status(status: u16, error: Diagnostic) -> Self {
        if matches!(status, 408 | 429 | 500..) { Self::passing(error) } else { error.into() }
    }

    pub fn with_retry_after(self, response: &reqwest::Response) -> Self {
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let until = || httpdate::parse_http_date(asked).ok()?.duration_since(SystemTime::now()).ok();
        let pause = asked.parse().ok().map(Duration::from_secs).or_else(until).unwrap_or_default();
        Self { pause: pause.min(LONGEST_PAUSE), ..self }
    }
}

pub async fn retrying<T>(attempt: impl AsyncFn() -> std::result::Result<T, Failure>) -> Result<T> {
    let mut pauses = PAUSES_MS.into_iter().enumerate();
    loop {
        let failure = match attempt().await {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
        let Some((_, pause)) = pauses.next().filter(|(retry, _)| *retry < failure.retries) else {
            return Err(failure.error);
        };
        tokio::time::sleep(failure.pause.max(Duration::from_millis(pause))).await;
    }
}
