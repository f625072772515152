//! Which stages lead from where a rotation stands to where the operator wants it.

use crate::diagnostic::{self, Diagnostic};
use crate::facts::rotation::Stage;

/// Going forward begins with the stage that has begun, since hosts may have joined or a run may have been cut off.
pub fn route(begun: Stage, to: Stage, is_new_ca_in_use: bool) -> diagnostic::Result<Vec<Stage>> {
    match to {
        _ if begun == Stage::Distrust && to < begun => {
            Err(Diagnostic::new("the old CA is distrusted on some hosts already, so there is no way back")
                .hint("finish the rotation with --to distrust"))
        }
        Stage::None if is_new_ca_in_use => Ok(vec![Stage::Trust, Stage::None]),
        _ if to <= begun => Ok(vec![to]),
        _ => Ok(Stage::ALL
            .into_iter()
            .filter(|stage| (begun.max(Stage::Trust)..=to).contains(stage))
            .collect()),
    }
}

/// Ends the rotation that is `open` at a stage by the shorter way, and then goes through a whole new one.
pub fn route_after_leak(open: Option<(Stage, bool)>) -> diagnostic::Result<Vec<Stage>> {
    let end = |(begun, is_in_use): (Stage, bool)| {
        route(begun, if is_in_use { Stage::Distrust } else { Stage::None }, is_in_use)
    };
    Ok([open.map(end).transpose()?.unwrap_or_default(), route(Stage::None, Stage::Distrust, false)?].concat())
}

#[cfg(test)]
mod tests {
    use super::Stage::{Distrust, None, Reissue, Trust};
    use super::*;

    #[test]
    fn no_stage_is_skipped_in_either_direction_and_the_last_has_no_way_back() {
        assert_eq!(route(None, Distrust, false), Ok(vec![Trust, Reissue, Distrust]));
        assert_eq!(route(Trust, Reissue, false), Ok(vec![Trust, Reissue]));
        assert_eq!(route(Reissue, None, true), Ok(vec![Trust, None]));
        assert_eq!(route(Trust, None, true), Ok(vec![Trust, None]));
        assert_eq!(route(Trust, None, false), Ok(vec![None]));
        assert_eq!(route(Distrust, Distrust, true), Ok(vec![Distrust]));
        assert!(route(Distrust, Reissue, true).is_err());
    }

    #[test]
    fn after_a_leak_a_rotation_that_has_begun_is_ended_and_a_whole_new_one_follows() {
        assert_eq!(route_after_leak(Option::None), Ok(vec![Trust, Reissue, Distrust]));
        assert_eq!(route_after_leak(Some((Trust, false))), Ok(vec![None, Trust, Reissue, Distrust]));
        assert_eq!(
            route_after_leak(Some((Reissue, true))),
            Ok(vec![Reissue, Distrust, Trust, Reissue, Distrust])
        );
    }
}
