//! Which verdicts are to reach accounting. Any user can make a program fail, so those are rationed.

use std::time::Duration;

use super::attribution::comment;
use crate::model::{DueComment, Record, State};

/// This bounds the state on a node whose accounting is long down.
const MOST_DUE: usize = 64;
/// Both in an hour, and waiting at one time.
const MOST_APPLICATION_VERDICTS: usize = 10;
const HOUR: Duration = Duration::from_secs(60 * 60);

pub fn queue(state: &mut State, records: &[Record], node: &str) {
    for record in records {
        let Record::RunEnded { run, .. } = record else {
            continue;
        };
        let Some(ended) = &run.ended else {
            continue;
        };
        // A fault that has turned up late takes the blame off the program.
        let is_amended = |due: &DueComment| {
            (due.job, due.ended) == (run.job, ended.wall) && blames_the_program(due)
        };
        state.comments_due.retain(|due| !is_amended(due));
        let text = comment::entry_for(run, node)
            .or_else(|| comment::application_entry(run, node).filter(|_| take_ration(state)));
        state.comments_due.extend(text.map(|text| DueComment {
            job: run.job,
            text,
            ended: ended.wall,
            attempts: 0,
        }));
    }
    while state.comments_due.len() > MOST_DUE {
        let least_needed = state.comments_due.iter().position(blames_the_program);
        state.comments_due.remove(least_needed.unwrap_or(0));
    }
}

pub fn blames_the_program(due: &DueComment) -> bool {
    due.text.starts_with(comment::APPLICATION)
}

fn take_ration(state: &mut State) -> bool {
    let now = state.running_time();
    let recent = &mut state.application_verdicts;
    recent.retain(|queued| now.since(*queued) < HOUR);
    let waiting = state
        .comments_due
        .iter()
        .filter(|due| blames_the_program(due));
    let has_room = recent.len().max(waiting.count()) < MOST_APPLICATION_VERDICTS;
    recent.extend(has_room.then_some(now));
    has_room
}
