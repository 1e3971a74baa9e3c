//! Whose the node's drain is, and what that means for the holds. Nobody else's drain is ever touched.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::holds;
use super::reason::{SLURMS_NOTES, all_inferred, reason};
use crate::model::{
    ControllerStart, DrainStatus, FailedHook, JobScript, NodeView, Outage, Record, Release, State,
};

const MOST_REMEMBERED: usize = 16;
/// slurmctld saves its state within seconds. Killed sooner, it comes back with a drain that had ended.
const REMEMBERED_FOR: Duration = Duration::from_secs(120);

/// slurmctld puts these in place of any reason, when a task will not die or a GPU has gone missing.
const SLURMS_REASONS: [&str; 2] = [
    "Kill task failed",
    "gres/gpu count reported lower than configured",
];

/// Whose doing the node's present state is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum DrainOwner {
    #[serde(rename = "in-service")]
    Nobody,
    #[serde(rename = "our-drain")]
    Us,
    #[serde(rename = "foreign-drain")]
    SomebodyElse,
}

pub fn owner(state: &State, view: &NodeView) -> DrainOwner {
    let Some(outage) = &view.outage else {
        return DrainOwner::Nobody;
    };
    // A node that has lost its state finds the same fault again, and so recognises its own words.
    let is_ours = state
        .our_drain
        .reasons
        .iter()
        .chain(&reason(&state.holds))
        .any(|ours| shows(outage, ours))
        || state
            .our_drain
            .failed_hooks
            .iter()
            .any(|hook| caused(hook, outage))
        || is_slurms_word_for_our_fault(state, outage);
    if is_ours {
        DrainOwner::Us
    } else {
        DrainOwner::SomebodyElse
    }
}

/// Slurm appends its own notes to a reason. Anything else that is added is a person's.
fn shows(outage: &Outage, reason: &str) -> bool {
    outage.reason.strip_prefix(reason).is_some_and(|added| {
        let mut notes = added.split(" : ");
        notes.next() == Some("") && notes.all(|note| SLURMS_NOTES.contains(&note))
    })
}

/// A task that is stuck on a dead GPU must not cost the node its repair.
fn is_slurms_word_for_our_fault(state: &State, outage: &Outage) -> bool {
    // A hook finds the fault before Slurm does, or at the next health check.
    const TIME_TO_FIND_IT: SignedDuration = SignedDuration::from_hours(1);
    let is_in_time = |since: Timestamp| match state.holds.iter().map(|hold| hold.raised.wall).min()
    {
        Some(raised) => raised.duration_since(since) <= TIME_TO_FIND_IT,
        // A reboot ends the hold, perhaps before we have asked about the node again.
        None => state.awaits_resume() && state.our_drain.held_until.is_some_and(|end| since <= end),
    };
    is_slurms_own(outage) && !state.our_drain.was_overruled && outage.since.is_some_and(is_in_time)
}

/// Later releases add details in brackets: `Kill task failed (JobId=7 StepId=0)`.
fn is_slurms_own(outage: &Outage) -> bool {
    SLURMS_REASONS.iter().any(|words| {
        let details = outage
            .reason
            .strip_prefix(words)
            .filter(|rest| rest.starts_with(" ("));
        let details = details.and_then(|rest| rest.split_inclusive(')').next());
        shows(outage, &[words, details.unwrap_or_default()].concat())
    })
}

/// The site's own prolog fails with the same words, so the time has to match too.
fn caused(hook: &FailedHook, outage: &Outage) -> bool {
    let allowing_for_skew_and_delay = SignedDuration::from_secs(-5)..=SignedDuration::from_secs(30);
    let words = match hook.script {
        JobScript::Prolog => "Prolog error",
        JobScript::Epilog => "Epilog error",
    };
    let is_timely =
        |since: Timestamp| allowing_for_skew_and_delay.contains(&since.duration_since(hook.at));
    shows(outage, words) && outage.since.is_some_and(is_timely)
}

/// The owner that the holds' statuses show, unless one of them is unsent.
pub fn settled_owner(state: &State) -> Option<DrainOwner> {
    match state.holds.first()?.status {
        _ if state.has_a_drain(&DrainStatus::Unsent) => None,
        DrainStatus::Withheld => Some(DrainOwner::Nobody),
        DrainStatus::BehindForeign => Some(DrainOwner::SomebodyElse),
        _ => Some(DrainOwner::Us),
    }
}

/// Whether the budget could withhold the drain. Finding out costs another question to the controller.
pub fn needs_budget(state: &State, view: &NodeView) -> bool {
    view.outage.is_none() && !state.holds.is_empty() && all_inferred(&state.holds)
}

/// For a node that is in service. A controller that restarts can forget a drain, and that must not pass
/// for a person's decision.
pub fn accept_resume(state: &mut State, controller: &ControllerStart) -> Vec<Record> {
    holds::release(state, |hold| {
        (hold.resumable_on() == Some(controller)).then_some(Release::Resumed)
    })
}

pub fn status(
    state: &State,
    view: &NodeView,
    controller: ControllerStart,
    budget_is_spent: bool,
) -> DrainStatus {
    match owner(state, view) {
        DrainOwner::Nobody if budget_is_spent && needs_budget(state, view) => DrainStatus::Withheld,
        DrainOwner::Nobody => DrainStatus::Unsent,
        DrainOwner::SomebodyElse => DrainStatus::BehindForeign,
        DrainOwner::Us if view.rebooting => DrainStatus::Rebooting,
        DrainOwner::Us => DrainStatus::Shown(controller),
    }
}

/// `serial_before` is the last hold from before the question. The controller cannot have shown a later one.
pub fn note_status(state: &mut State, status: &DrainStatus, serial_before: u64) -> Option<Record> {
    state.our_drain.was_overruled = *status == DrainStatus::BehindForeign;
    let begins_a_storm = *status == DrainStatus::Withheld && !state.is_in_a_storm();
    for hold in &mut state.holds {
        hold.status = match status {
            DrainStatus::Shown(_) if hold.serial > serial_before => DrainStatus::Unsent,
            _ => status.clone(),
        };
    }
    let reason = reason(&state.holds).filter(|_| begins_a_storm)?;
    Some(Record::Storm { reason })
}

/// The reason is saved as ours before it is sent, since a command that times out may still take effect.
pub fn drain_to_send(state: &mut State, view: &NodeView) -> Option<String> {
    let reason = reason(&state.holds)?;
    if state.is_in_a_storm() || state.has_a_drain(&DrainStatus::BehindForeign) {
        return None;
    }
    if !state.our_drain.reasons.contains(&reason) {
        push_bounded(&mut state.our_drain.reasons, reason.clone());
    }
    let is_up_to_date = view
        .outage
        .as_ref()
        .is_some_and(|outage| shows(outage, &reason));
    (!is_up_to_date && !state.has_a_drain(&DrainStatus::Rebooting)).then_some(reason)
}

/// For a node with no holds and no drain of ours. What we sent is forgotten only after a while.
pub fn let_go(state: &mut State, controller: ControllerStart) {
    let (now, ours) = (state.running_time(), &mut state.our_drain);
    ours.failed_hooks.clear();
    let lifted = match &ours.lifted {
        Some((earlier, time)) if *earlier == controller => *time,
        _ => now,
    };
    ours.lifted = Some((controller, lifted));
    if ours.is_empty() || now.since(lifted) >= REMEMBERED_FOR {
        *ours = Default::default();
    }
}

pub fn note_failed_hook(state: &mut State, script: JobScript, at: Timestamp) {
    push_bounded(&mut state.our_drain.failed_hooks, FailedHook { script, at });
}

/// The first entry stays, since it may be the one that Slurm shows.
fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() >= MOST_REMEMBERED {
        list.remove(1);
    }
    list.push(item);
}
