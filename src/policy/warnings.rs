//! Which warnings stand. Each lasts until whatever gave it has looked again and no longer does.
//!
//! One from the kernel log cannot be read again, and never stands.

use std::time::Duration;

use jiff::Timestamp;

use crate::checks::CheckResults;
use crate::model::{Check, StandingWarning, State, Symptom};

/// The next GPU test may be weeks away. This is short of a day, so that one test alone raises no alert.
const A_TEST_COUNTS_FOR: Duration = Duration::from_secs(12 * 60 * 60);

/// `state` must already have taken in the site's checks. `has_probed` is false if the driver was not seen.
pub fn update(state: &mut State, results: &CheckResults, has_probed: bool, now: Timestamp) {
    let running_time = state.running_time();
    let mut standing = std::mem::take(&mut state.warnings);
    let found = results.findings.iter().filter(|it| it.drain.is_none());
    let found = found.map(|it| &it.symptom).filter(|it| it.logged.is_none());
    let found: Vec<&Symptom> = found.collect();

    standing.retain(|warning| {
        let symptom = &warning.symptom;
        let is_unanswered = match symptom.signal.check() {
            Check::Site => state.has_warned_of(symptom),
            Check::Test => {
                !has_passed(symptom, results)
                    && running_time.since(warning.last_seen) < A_TEST_COUNTS_FOR
            }
            _ => !has_probed,
        };
        is_unanswered || found.iter().any(|it| it.is_the_same_fault(symptom))
    });
    for symptom in found {
        let fresh = StandingWarning {
            symptom: Symptom {
                detail: None,
                ..symptom.clone()
            },
            since: now,
            last_seen: running_time,
        };
        let is_the_same = |it: &&mut StandingWarning| it.symptom.is_the_same_fault(symptom);
        match standing.iter_mut().find(is_the_same) {
            None => standing.push(fresh),
            Some(known) => {
                known.last_seen = running_time;
                // A site's message may have readings in it, and each change is a write to Slurm.
                if symptom.site_check.is_none() {
                    known.symptom = fresh.symptom;
                }
            }
        }
    }
    state.warnings = standing;
}

/// A test passes GPU by GPU, even where its warning was about the whole node.
fn has_passed(symptom: &Symptom, results: &CheckResults) -> bool {
    match symptom.gpu {
        Some(_) => results.is_rid_of(symptom),
        None => results.fit.iter().any(|(read, _)| *read == symptom.signal),
    }
}
