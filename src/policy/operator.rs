//! What an administrator's own commands do to the state.

use std::time::Duration;

use jiff::Timestamp;

use super::holds;
use crate::model::{Pause, Record, Release, State};

/// Ends every hold, and forgets past ones: a person has looked at the node.
pub fn clear(state: &mut State) -> Vec<Record> {
    let mut records = holds::release(state, |_| Some(Release::Cleared));
    records.extend(holds::release_dry_run(state, |_| Some(Release::Cleared)));
    state.past_holds.clear();
    state.was_out_for_repair = false;
    state.unread_gaps.clear();
    state.open_incident.clear();
    state.fabric_manager.forget_restart();
    records
}

pub fn forget_baseline(state: &mut State) {
    state.gpus.clear();
    state.warned.clear();
    state.warnings.retain(|it| it.symptom.site_check.is_some());
}

/// A length of zero ends a pause.
pub fn pause(state: &mut State, length: Duration, now: Timestamp) -> Vec<Record> {
    let until = now.checked_add(length).unwrap_or(Timestamp::MAX);
    let pause = Pause {
        until,
        until_running: state.running_time().plus(length),
    };
    state.pause = (!length.is_zero()).then_some(pause);
    vec![Record::Paused { until }]
}

pub fn end_pause_if_due(state: &mut State, now: Timestamp) {
    let running_time = state.running_time();
    state
        .pause
        .take_if(|pause| now >= pause.until || running_time >= pause.until_running);
}
