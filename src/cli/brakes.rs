//! `--confirm-each` and `--stop-after`.

use std::time::SystemTime;

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, Zoned};

use super::console::Console;
use super::shared::CommandResult;
use crate::diagnostic::Diagnostic;
use crate::operation::{Pipeline, bad_input};

#[derive(clap::Args)]
pub struct Brakes {
    /// Ask before each node's drain or restart, and take one node at a time
    #[arg(long, conflicts_with = "dry_run")]
    confirm_each: bool,
    /// Begin no node after this, and exit with status 3: a local time (04:30), a date and time, or a duration (90m)
    #[arg(long, value_name = "TIME", conflicts_with = "dry_run", value_parser = |text: &str| deadline(text, &Zoned::now()))]
    stop_after: Option<SystemTime>,
}

/// A time of day is the nearest one, so that a run which missed its window does not get a whole day.
fn deadline(text: &str, now: &Zoned) -> Result<SystemTime, &'static str> {
    let local = |time: DateTime| Some(time.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    let of_day = || {
        let time = Time::strptime("%H:%M", text).or(Time::strptime("%H:%M:%S", text)).ok()?;
        let days = [now.date().yesterday(), Ok(now.date()), now.date().tomorrow()].into_iter().flatten();
        days.filter_map(|day| local(day.to_datetime(time)))
            .min_by_key(|one| one.duration_since(now.timestamp()).abs())
    };
    let after = || {
        now.timestamp()
            .checked_add(SignedDuration::try_from(humantime::parse_duration(text).ok()?).ok()?)
            .ok()
    };
    match after().or_else(of_day).or(text.parse::<Timestamp>().ok()).or_else(|| local(text.parse().ok()?)) {
        Some(time) if time >= now.timestamp() => Ok(time.into()),
        Some(_) => Err("that time has passed; for one more than 12 hours ahead, give its date or a duration"),
        None => Err("write a time such as 04:30 or 2027-01-31T04:30, or a duration such as 90m"),
    }
}

impl Brakes {
    pub fn pipeline<'a>(&self, console: &'a Console) -> CommandResult<Pipeline<'a>> {
        if self.confirm_each && console.progress.asker().is_none() {
            let hint = "a hook after_uncordon or cluster.rollout.pause needs none";
            return Err(bad_input(Diagnostic::new("--confirm-each needs a terminal to ask on").hint(hint)));
        }
        let mut pipeline = console.pipeline();
        (pipeline.deadline, pipeline.confirms_each) = (self.stop_after, self.confirm_each);
        Ok(pipeline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_a_duration_or_the_nearest_such_time_and_one_that_has_just_passed_is_refused() {
        let now: Zoned = "2027-01-02T22:00+01:00[+01:00]".parse().unwrap();
        let minutes = |text| {
            deadline(text, &now)
                .map(|end| end.duration_since(now.timestamp().into()).unwrap().as_secs() / 60)
                .ok()
        };

        assert_eq!(["90m", "2h", "23:00", "4:30"].map(minutes), [90, 120, 60, 390].map(Some));
        assert_eq!(["2027-01-03 22:00", "2027-01-02T22:00:00Z"].map(minutes), [1440, 60].map(Some));
        assert_eq!(["21:55", "2027-01-01T04:30", "430", "soon"].map(minutes), [None; 4]);
    }
}
