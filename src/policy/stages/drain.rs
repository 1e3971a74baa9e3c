//! Makes the holds known: to the site's `drain.command`, and to Slurm as a drain or a resume.

use std::time::Duration;

use super::Stage;
use crate::model::{Certainty, DrainStatus, Hold, NodeView, Record, State};
use crate::policy::drain::{self, DrainOwner};
use crate::policy::runs::Trigger;
use crate::policy::task::{Flow, JobFate, ask};
use crate::policy::{Action, ActionError, Blocker, Decision, Facts, LockName, Order, budget};

/// A resume, then a drain for a fault found meanwhile, then the reading back of that.
const MOST_ROUNDS: u8 = 3;
const DOING: &str = "bring the node's state in Slurm up to date";

/// What is worth a call to the controller. A healthy node never makes one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concern {
    /// Only a drain that is unsent. Steps are far too many to ask about anything else.
    News,
    /// Any hold, since its drain may have been lost or resumed.
    Holds,
    /// Also a drain of ours whose holds have ended. Only this concern resumes a node.
    Return,
}

/// One question about the node, and the order that follows from it.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    concern: Concern,
    number: u8,
    /// The answer cannot be about holds that came after the question.
    serial_before: u64,
    was_held: bool,
}

impl Round {
    fn stage(concern: Concern, number: u8, state: &State) -> Stage {
        Stage::Reconcile(Self {
            concern,
            number,
            serial_before: state.last_serial,
            was_held: !state.holds.is_empty(),
        })
    }
}

pub fn page(decision: &mut Decision, facts: &Facts) -> Flow {
    // The page stays due, for a hook that runs outside the job.
    if facts.in_job_cgroup || facts.config_is_broken {
        return Ok(());
    }
    let take_if_due = |hold: &mut Hold| std::mem::take(&mut hold.page_due).then(|| hold.clone());
    let due: Vec<Hold> = decision
        .state
        .holds
        .iter_mut()
        .filter_map(take_if_due)
        .collect();
    let is_wanted = !due.is_empty() && facts.config.drain.command.is_some();
    decision.then(is_wanted.then_some(Stage::Try("start drain.command", Action::Page(due))))
}

pub fn sync(concern: Concern, decision: &mut Decision, facts: &Facts) -> Flow {
    let state = &decision.state;
    let had_unsent = state.has_a_drain(&DrainStatus::Unsent);
    let is_due = match concern {
        Concern::News => had_unsent,
        Concern::Holds => !state.holds.is_empty(),
        Concern::Return => !state.holds.is_empty() || !state.our_drain.is_empty(),
    };
    (decision.task.view, decision.task.owner) = (None, None);
    if is_due {
        decision.begin_errand(facts);
    }
    decision.then(is_due.then_some(Stage::TakeTurn {
        concern,
        had_unsent,
    }))
}

/// One hook at a time, or one could take an answer from before another's drain for a resume.
pub fn take_turn(
    concern: Concern,
    had_unsent: bool,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    let requeue = pressing_requeue(decision);
    let patience = match requeue {
        Some(_) => Duration::ZERO,
        None => decision.task.deadline.since(facts.clock),
    };
    let name = LockName::Turn;
    // Without a place for locks, the drain matters more than the turn.
    if let Err(busy @ ActionError::Refused(_)) =
        decision.perform(Action::Lock { name, patience })?
    {
        return match requeue.filter(|_| facts.clock < decision.task.deadline) {
            Some(requeue) => decision.then([requeue, Stage::SyncDrain(concern)]),
            None => give_up(busy, decision),
        };
    }

    // In a burst of prologs, the first has asked for them all.
    let settled = drain::settled_owner(&decision.state);
    if had_unsent && concern != Concern::Return && settled.is_some() {
        decision.task.owner = settled;
        return end_turn(decision);
    }
    decision.then([Round::stage(concern, 1, &decision.state)])
}

/// A requeue that no answer about the node could call off. It never waits for another hook's drain.
fn pressing_requeue(decision: &Decision) -> Option<Stage> {
    let stands =
        |hold: &Hold| hold.drain.certainty == Certainty::Certain && hold.resumable_on().is_none();
    match (&decision.task.trigger, &decision.task.job) {
        (Trigger::JobStarts(_), JobFate::Undecided) => decision
            .state
            .holds
            .iter()
            .any(stands)
            .then_some(Stage::TurnAway),
        (_, JobFate::Killed(_)) => Some(Stage::RequeueVictim),
        _ => None,
    }
}

pub fn reconcile(round: Round, decision: &mut Decision, facts: &Facts) -> Flow {
    let (view, controller) = match decision.ask_about_node()? {
        Ok(answer) => answer,
        Err(error) => return give_up(error, decision),
    };
    // If the count cannot be had, the node drains.
    let budget_is_spent = drain::needs_budget(&decision.state, &view)
        && ask!(decision, Cluster)?.is_ok_and(|cluster| {
            budget::is_spent(&cluster, facts.config.drain.budget, facts.now.wall)
        });

    let Decision { state, records, .. } = decision;
    let owner = drain::owner(state, &view);
    // Another hook has ended holds since the question, so the answer may predate an exit 1 for them.
    let has_been_held = round.was_held || state.last_serial > round.serial_before;
    let is_outdated = state.holds.is_empty() && has_been_held && owner != DrainOwner::Us;
    let mut order = None;
    if !is_outdated {
        if view.outage.is_none() && !facts.repair_is_running {
            records.extend(drain::accept_resume(state, &controller));
        }
        let status = drain::status(state, &view, controller.clone(), budget_is_spent);
        records.extend(drain::note_status(state, &status, round.serial_before));
        order = drain::drain_to_send(state, &view).map(Order::Drain);
        if state.holds.is_empty() && owner != DrainOwner::Us {
            drain::let_go(state, controller);
        } else {
            state.our_drain.lifted = None;
        }
    }
    if state.holds.is_empty() && owner == DrainOwner::Us && round.concern == Concern::Return {
        decision.task.blocker = resume_blocker(&view, decision, facts);
        order = decision.task.blocker.is_none().then_some(Order::Resume);
    }

    (decision.task.view, decision.task.owner) = (Some(view), Some(owner));
    match order.filter(|_| round.number <= MOST_ROUNDS) {
        Some(order) => decision.then([Stage::Send(order, round)]),
        None => end_turn(decision),
    }
}

fn resume_blocker(view: &NodeView, decision: &Decision, facts: &Facts) -> Option<Blocker> {
    let blockers = [
        (!facts.config.repair.resume, Blocker::ResumeIsOff),
        // A node goes back into service only on the word of a probe that could see.
        (!decision.task.could_see, Blocker::Blind),
        (facts.repair_is_running, Blocker::RepairIsRunning),
        // An epilog that is still running may be about to fail, and a resume cancels a requested reboot.
        (view.completing || view.rebooting, Blocker::Unsettled),
    ];
    blockers
        .into_iter()
        .find_map(|(applies, blocker)| applies.then_some(blocker))
}

/// Every order is read back.
pub fn send(order: Order, round: Round, decision: &mut Decision) -> Flow {
    if let Err(error) = decision.order(order.clone())? {
        return give_up(error, decision);
    }
    decision.records.push(match order {
        Order::Drain(reason) => Record::Drained { reason },
        _ => Record::Resumed,
    });
    decision.then([Round::stage(
        round.concern,
        round.number + 1,
        &decision.state,
    )])
}

fn give_up(error: ActionError, decision: &mut Decision) -> Flow {
    (decision.task.view, decision.task.owner) = (None, None);
    decision.complain(format_args!("could not {DOING}: {error}"));
    end_turn(decision)
}

fn end_turn(decision: &mut Decision) -> Flow {
    decision.actions.push(Action::Unlock(LockName::Turn));
    Ok(())
}
