//! Faults counted by the hour, day or week.

use std::ops::Range;

use jiff::Timestamp;
use serde::Serialize;

const MOST_STEPS: i64 = 100;
const HOURS_IN_A_WEEK: i64 = 168;

#[derive(Debug, Serialize)]
pub struct Timeline {
    pub step_hours: i64,
    /// One count for each step from the start of the period.
    pub faults: Vec<usize>,
}

impl Timeline {
    /// `times` must lie in `period`.
    pub fn of(times: impl Iterator<Item = Timestamp>, period: &Range<Timestamp>) -> Self {
        let hour_of = |time: Timestamp| time.duration_since(period.start).as_hours();
        let last_hour = hour_of(period.end - jiff::SignedDuration::from_nanos(1));
        let step_hours = [1, 24]
            .into_iter()
            .find(|step| last_hour / step < MOST_STEPS)
            .unwrap_or(HOURS_IN_A_WEEK * (last_hour / HOURS_IN_A_WEEK / MOST_STEPS + 1));

        let mut faults = vec![0; (last_hour / step_hours) as usize + 1];
        for time in times {
            faults[(hour_of(time) / step_hours) as usize] += 1;
        }
        Self { step_hours, faults }
    }
}
