//! Brings the node's state in Slurm into line with its holds, without touching anybody else's drain.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::holds;
use super::reason::{all_inferred, reason};
use crate::model::{
    Evidence, FailedHook, Hold, JobScript, NodeView, Outage, Record, Release, Remedy, State,
};

/// A resume, then a drain for a fault found meanwhile, then the reading back of that.
pub const MOST_ROUNDS: usize = 3;
const MOST_CLAIMS: usize = 16;
/// slurmctld saves its state within seconds. Killed sooner, it comes back with a drain that had ended.
const CLAIM_OUTLASTS_DRAIN_BY: Duration = Duration::from_secs(120);
pub const REBOOT_ISSUED: &str = "reboot issued";
/// What slurmctld adds to a drained node's reason while the node reboots, or is off for repair.
const SLURMS_NOTES: [&str; 6] = [
    "reboot requested",
    REBOOT_ISSUED,
    "reboot complete",
    "reboot timed out",
    "Not responding",
    "Node unexpectedly rebooted",
];

/// Who is asking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A prolog, an epilog or a step. These never resume a node.
    JobHook,
    HealthCheck,
    Repair,
}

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

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Drain(String),
    Resume,
}

/// What the controller said, and what the caller may do about it.
pub struct Outlook<'a> {
    pub view: &'a NodeView,
    /// `State::last_serial` from before the controller was asked: its answer cannot be about later holds.
    pub serial_before: u64,
    /// Whether there were holds at that time.
    pub was_held: bool,
    pub budget_is_spent: bool,
    pub may_resume: bool,
    pub repair_is_running: bool,
}

pub fn standing(state: &State, view: &NodeView) -> DrainOwner {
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
            .any(|hook| caused(hook, outage));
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

/// Whether [`reconcile`] will look at `budget_is_spent`, which costs another question to the controller.
pub fn needs_budget(state: &State, view: &NodeView) -> bool {
    view.outage.is_none() && !state.holds.is_empty() && all_inferred(&state.holds)
}

/// The state must be saved before the command is sent, and this called again to read the result back.
pub fn reconcile(
    state: &mut State,
    outlook: &Outlook,
    records: &mut Vec<Record>,
) -> Option<Command> {
    let view = outlook.view;
    let standing = standing(state, view);
    // Another hook has ended holds since the question, so the answer may predate an exit 1 for them.
    let has_been_held = outlook.was_held || state.last_serial > outlook.serial_before;
    if state.holds.is_empty() && has_been_held && standing != DrainOwner::Us {
        return None;
    }
    if !outlook.repair_is_running {
        records.extend(accept_resume(state, view));
    }
    // A reboot with `nextstate=resume` erases our drain, and that is nobody's word on these holds.
    let is_on_show = standing == DrainOwner::Us && !view.rebooting;
    for hold in &mut state.holds {
        let is_shown = is_on_show && hold.serial <= outlook.serial_before;
        hold.shown_by = is_shown.then(|| view.controller.clone());
    }

    let Some(reason) = reason(&state.holds) else {
        return without_holds(state, standing, outlook);
    };
    state.our_drain.lifted = None;
    let is_spared = needs_budget(state, view) && outlook.budget_is_spent;
    if is_spared && !state.storm {
        records.push(Record::Storm {
            reason: reason.clone(),
        });
    }
    state.storm = is_spared;
    if is_spared || standing == DrainOwner::SomebodyElse {
        return None;
    }

    let is_up_to_date = view
        .outage
        .as_ref()
        .is_some_and(|outage| shows(outage, &reason));
    let is_going_down = view.rebooting && standing == DrainOwner::Us;
    if !state.our_drain.reasons.contains(&reason) {
        push_bounded(&mut state.our_drain.reasons, reason.clone());
    }
    (!is_up_to_date && !is_going_down).then_some(Command::Drain(reason))
}

/// Ends the holds that an administrator's resume answers for.
pub fn accept_resume(state: &mut State, view: &NodeView) -> Vec<Record> {
    holds::release(state, |hold| {
        (view.outage.is_none() && was_resumed(hold, view)).then_some(Release::Resumed)
    })
}

/// A controller that restarts can forget a drain, and that must not pass for a person's decision.
fn was_resumed(hold: &Hold, view: &NodeView) -> bool {
    let is_theirs_to_end =
        hold.drain.evidence == Evidence::Event && hold.drain.remedy != Remedy::Service;
    is_theirs_to_end && !hold.under_repair && hold.shown_by.as_ref() == Some(&view.controller)
}

fn without_holds(state: &mut State, standing: DrainOwner, outlook: &Outlook) -> Option<Command> {
    if standing != DrainOwner::Us {
        give_up_claim(state, outlook.view);
        return None;
    }
    state.our_drain.lifted = None;
    // An epilog that is still running may be about to fail, and a resume cancels a requested reboot.
    let is_settled =
        !outlook.view.completing && !outlook.view.rebooting && !outlook.repair_is_running;
    (outlook.may_resume && is_settled).then_some(Command::Resume)
}

fn give_up_claim(state: &mut State, view: &NodeView) {
    let (now, claim) = (state.running_time(), &mut state.our_drain);
    claim.failed_hooks.clear();
    let lifted = match &claim.lifted {
        Some((controller, time)) if *controller == view.controller => *time,
        _ => now,
    };
    claim.lifted = Some((view.controller.clone(), lifted));
    if claim.is_empty() || now.since(lifted) >= CLAIM_OUTLASTS_DRAIN_BY {
        *claim = Default::default();
    }
}

/// Called before a hook exits 1, unless the node is known to be out under somebody else's reason.
pub fn claim_failed_hook(state: &mut State, script: JobScript, at: Timestamp) {
    push_bounded(&mut state.our_drain.failed_hooks, FailedHook { script, at });
}

/// The first entry stays, since it may be the one that Slurm shows.
fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() >= MOST_CLAIMS {
        list.remove(1);
    }
    list.push(item);
}
