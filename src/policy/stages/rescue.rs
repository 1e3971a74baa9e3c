//! Helps a job whose GPU has died under it: writes the verdict, tells it, and stops its steps.
//!
//! Such a job often hangs, and would otherwise hear nothing until its time ran out.

use std::time::Duration;

use super::Stage;
use super::jobs::{is_to_be_rerun, setting};
use crate::model::{JobId, Mode, QueuedJob, Record, Run, State, StepId, Uptime};
use crate::policy::attribution::comment::{self, Addition};
use crate::policy::attribution::wording;
use crate::policy::task::{Flow, ask};
use crate::policy::{Action, ActionError, Decision, Facts, LockName, Order, stopping};

/// The last of several nodes to write a comment wins, so each reads its own back, in turn.
const READ_BACK_AFTER: Duration = Duration::from_millis(60);
const TURNS: usize = 5;
const MOST_WRITES: u8 = 5;

/// How a step, or a job that has none, is stopped.
#[derive(Clone, Debug)]
pub enum Stop {
    Step(StepId, String),
    Requeue(QueuedJob),
    Cancel(QueuedJob),
}

fn open_runs(state: &State) -> impl Iterator<Item = &Run> {
    let is_open = |run: &&Run| run.ended.is_none() && !run.rescue.is_too_late;
    state.runs.iter().filter(is_open)
}

/// Comes before the drain, which may take longer than the grace.
pub fn start_grace(decision: &mut Decision, facts: &Facts) -> Flow {
    let mode = decision.mode(facts);
    for run in decision
        .state
        .runs
        .iter_mut()
        .filter(|run| run.ended.is_none())
    {
        match mode {
            Mode::Enforce => {
                stopping::start_grace(run, facts.clock.plus(facts.config.jobs.stop_grace))
            }
            Mode::DryRun => stopping::spare_all(run),
        }
    }
    Ok(())
}

/// When the next grace ends.
pub fn next_stop(state: &State) -> Option<Uptime> {
    let steps = open_runs(state).flat_map(|run| &run.rescue.stoppable);
    steps.filter_map(|step| step.stop_at).min()
}

/// What is due now, in order. A stopped srun looks for the comment, so that comes first.
pub fn errands(state: &State, facts: &Facts) -> Vec<Stage> {
    let mut errands = Vec::new();
    for run in open_runs(state) {
        let job = run.job;
        let is_outdated = entry(run, facts) != run.rescue.comment;
        let comment = is_outdated.then_some(Stage::CommentNow { job, writes: 0 });
        let steps = run.rescue.stoppable.iter();
        let stops = steps
            .filter(|step| step.stop_at.is_some_and(|at| at <= facts.clock))
            .map(|step| Stage::ChooseStop(job, step.id));
        let warning = stopping::unannounced(run).map(|_| Stage::WarnJob(job));
        for errand in comment.into_iter().chain(warning).chain(stops) {
            errands.extend([Stage::BeginErrand, errand]);
        }
    }
    errands
}

/// One process at a time, or a job would be told twice.
pub fn begin(decision: &mut Decision, facts: &Facts) -> Flow {
    let name = LockName::Rescue;
    let mut errands = errands(&decision.state, facts);
    decision.task.rescue_began = Some(facts.clock);
    if !errands.is_empty() {
        let patience = Duration::ZERO;
        if let Err(ActionError::Refused(_)) = decision.perform(Action::Lock { name, patience })? {
            return Ok(());
        }
    }
    errands.push(Stage::Do(Action::Unlock(name)));
    decision.then(errands)
}

/// The job as the controller has it, if the run that we know is still going on there.
fn still_running(job: JobId, decision: &mut Decision) -> Flow<Option<(Run, QueuedJob)>> {
    let reply = ask!(decision, Job(job))?;
    let queued = decision.or_complain("look the job up", reply);
    let (Some(queued), Some(run)) = (queued, decision.state.open_run(job)) else {
        return Ok(None);
    };
    let queued = queued.filter(|queued| queued.is_running(run.restarts));
    run.rescue.is_too_late = queued.is_none();
    Ok(queued.map(|queued| (run.clone(), queued)))
}

/// What this node should have in the running job's comment.
fn entry(run: &Run, facts: &Facts) -> Option<String> {
    facts.config.jobs.comment.slurm_name()?;
    comment::entry_for(run, facts.node).filter(|_| run.rejection.is_none())
}

/// The controller's copy of the comment is what the job's owner can read while it runs.
pub fn comment(job: JobId, writes: u8, decision: &mut Decision, facts: &Facts) -> Flow {
    const DOING: &str = "write the running job's comment";
    let run = decision.state.open_run(job);
    if run.is_none_or(|run| entry(run, facts) == run.rescue.comment) {
        return Ok(());
    }
    let Some((run, queued)) = still_running(job, decision)? else {
        return Ok(());
    };
    let reply = ask!(decision, LiveComment(queued.clone()))?;
    let Some(present) = decision.or_complain(DOING, reply) else {
        return Ok(());
    };
    let entry = entry(&run, facts);
    let change = match &entry {
        Some(entry) => comment::add(&present, entry),
        None => comment::withdraw(&present, facts.node),
    };
    match change {
        Addition::Write(text) if writes < MOST_WRITES => {
            let place = queued
                .node_names()
                .iter()
                .position(|node| node == facts.node);
            let turn = 1 + place.unwrap_or(0) % TURNS;
            let writes = writes + 1;
            return decision.then([
                Stage::Try(DOING, decision.action(Order::SetLiveComment(queued, text))),
                Stage::Try("wait", Action::Sleep(READ_BACK_AFTER * turn as u32)),
                Stage::CommentNow { job, writes },
            ]);
        }
        Addition::Write(_) => {}
        Addition::AlreadyThere | Addition::LeaveAlone => {
            if let Some(run) = decision.state.open_run(job) {
                run.rescue.comment = entry;
            }
        }
    }
    Ok(())
}

pub fn warn(job: JobId, decision: &mut Decision, facts: &Facts) -> Flow {
    let Some((run, queued)) = still_running(job, decision)? else {
        return Ok(());
    };
    let Some(fault) = stopping::unannounced(&run) else {
        return Ok(());
    };
    let grace = facts.config.jobs.stop_grace;
    let message = wording::while_running(&run, fault, grace, &setting(decision, facts));
    let reply = decision.order(Order::Tell(queued.leader().unwrap_or(job), message))?;
    // Asking again would not change a refusal.
    let is_settled = !matches!(reply, Err(ActionError::Failed(_)));
    decision.or_complain("tell the job", reply);
    if let Some(run) = decision.state.open_run(job).filter(|_| is_settled) {
        stopping::note_warning(run);
    }
    Ok(())
}

pub fn choose_stop(
    job: JobId,
    step: Option<StepId>,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow {
    const DOING: &str = "look the job's steps up";
    let Some((run, queued)) = still_running(job, decision)? else {
        return Ok(());
    };
    let reply = ask!(decision, RunningSteps(queued.clone()))?;
    let Some(running) = decision.or_complain(DOING, reply) else {
        return Ok(());
    };
    let listener = queued.leader().unwrap_or(job);
    let stop = if step.is_some() {
        let found = running.into_iter().find(|each| Some(each.id) == step);
        found.map(|found| Stop::Step(found.id, found.name))
    } else {
        // Only accounting knows of a step that has come and gone on another node.
        let may_have_had_steps = if !running.is_empty() || queued.is_heterogeneous() {
            true
        } else if queued.node_names().len() > 1 {
            let reply = ask!(decision, HasAccountedSteps(queued.clone()))?;
            let Some(accounted) = decision.or_complain(DOING, reply) else {
                return Ok(());
            };
            accounted.unwrap_or(true)
        } else {
            false
        };
        match is_to_be_rerun(&run, decision, facts) {
            _ if may_have_had_steps => None,
            true => Some(Stop::Requeue(queued)),
            false => Some(Stop::Cancel(queued)),
        }
    };

    // It may have ended well, or been spared by a pause, while Slurm was being asked.
    let mut stoppable = run.rescue.stoppable.iter();
    let due = stoppable.find(|each| each.id == step && each.stop_at.is_some());
    let fault = due.and_then(|due| stopping::fault(&run, due));
    let (Some(stop), Some(fault), Mode::Enforce) = (stop, fault, decision.mode(facts)) else {
        forget(job, step, decision);
        return Ok(());
    };
    // Saved first, because the stop may end the job and start its epilog.
    if let Some(run) = decision.state.open_run(job) {
        run.rescue.has_stopped_a_step = true;
    }
    let message = wording::stopping(&run, step, fault, &setting(decision, facts));
    decision.then([
        Stage::Try(
            "tell the job",
            decision.action(Order::Tell(listener, message)),
        ),
        Stage::Stop(job, stop),
    ])
}

pub fn stop(job: JobId, stop: Stop, decision: &mut Decision) -> Flow {
    let (step, order) = match stop.clone() {
        Stop::Step(id, name) => (Some(id), Order::Cancel(name)),
        Stop::Requeue(queued) => (None, Order::Requeue(queued)),
        Stop::Cancel(queued) => (None, Order::Cancel(queued.name)),
    };
    let reply = decision.order(order)?;
    if let (Err(ActionError::Refused(_)), Stop::Requeue(queued)) = (&reply, stop) {
        // It was submitted with --no-requeue.
        return decision.then([Stage::Stop(job, Stop::Cancel(queued))]);
    }
    if decision.or_complain("stop the job's step", reply).is_some() {
        decision.records.push(Record::Stopped { job, step });
        forget(job, step, decision);
    }
    Ok(())
}

fn forget(job: JobId, step: Option<StepId>, decision: &mut Decision) {
    if let Some(run) = decision.state.open_run(job) {
        run.rescue.stoppable.retain(|each| each.id != step);
    }
}
