//! Acts on single jobs: lets them start or turns them away, tells them, and requeues them.
//!
//! A prolog saves the hold, drains, requeues and exits 1, and each step covers a gap in the others. Slurm
//! can lose a drain, a drain alone does not stop this job, and an exit 1 alone leaves the job held and the
//! node under the reason "Prolog error".

use super::comments::Retries;
use super::drain::Concern;
use super::inspect::{self, Effort};
use super::{BRIEFLY, Stage};
use crate::model::{Cause, JobId, JobScript, Mode, QueuedJob, Rejection, Run};
use crate::policy::attribution::{self, comment, wording};
use crate::policy::inspection::Trigger;
use crate::policy::task::{Flow, JobFate, ask};
use crate::policy::{Action, Decision, DrainOwner, Exit, Facts, Order, drain, reason, requeue};

pub fn gate(decision: &mut Decision, facts: &Facts) -> Flow {
    // This inspection may have amended the verdict of the job before.
    let comments = Stage::WriteComments(Retries::Skip);
    if decision.turns_jobs_away(facts) || !matches!(decision.task.job, JobFate::Undecided) {
        return decision.then([
            Stage::TurnAway,
            comments,
            Stage::Conclude(JobScript::Prolog),
        ]);
    }
    // The hold that stood in for a probe has ended meanwhile, and no job starts unprobed.
    let observation = decision.task.observation.as_ref();
    let is_unprobed = observation.is_some_and(|seen| seen.hardware.is_none());
    if is_unprobed && (decision.mode(facts) == Mode::Enforce || decision.state.holds.is_empty()) {
        decision.then([
            Stage::TakeIn,
            Stage::Page,
            Stage::SyncDrain(Concern::Holds),
            Stage::GateJob,
        ])?;
        return inspect::probe_regardless(Effort::QuickWithRetry, BRIEFLY, decision, facts);
    }
    decision.then([comments])
}

/// Sends the job elsewhere. A bare exit 1 would leave a batch job held until somebody releases it.
pub fn turn_away(decision: &mut Decision, facts: &Facts) -> Flow {
    let (Trigger::JobStarts(job), JobFate::Undecided) =
        (&decision.task.trigger, &decision.task.job)
    else {
        return Ok(());
    };
    let (job, leading) = (job.id, reason::leading(&decision.state.holds));
    let fault = leading
        .map(|hold| hold.symptom.headline())
        .unwrap_or_default();
    // Saved first, because the requeue starts this job's epilog.
    if let Some(run) = decision.state.open_run(job) {
        run.rejection = Some(Rejection {
            fault: fault.clone(),
            stranded: false,
        });
    }
    decision.task.job = JobFate::TurnedAway;
    decision.begin_errand(facts);
    decision.then([Stage::RequeueRejected(job, fault)])
}

pub fn requeue_rejected(job: JobId, fault: &str, decision: &mut Decision, facts: &Facts) -> Flow {
    let reply = ask!(decision, Job(job))?;
    match decision.or_complain("requeue the job", reply) {
        Some(Some(queued)) if requeue::after_rejection(&queued.state) => {
            let order = Order::Tell(job, wording::rejection(facts.node, fault));
            let tell = Action::Order {
                order,
                deadline: decision.task.deadline,
            };
            return decision.then([
                Stage::Try("tell the job", tell),
                Stage::Requeue(job, queued),
            ]);
        }
        Some(Some(queued)) if queued.is_over() => decision.task.job = JobFate::CalledOff,
        Some(_) => {}
        None => note_stranded(job, decision),
    }
    Ok(())
}

pub fn requeue(job: JobId, queued: QueuedJob, decision: &mut Decision, facts: &Facts) -> Flow {
    let reply = decision.order(Order::Requeue(queued.clone()))?;
    let is_requeued = decision.or_complain("requeue the job", reply).is_some();
    match &decision.task.job {
        JobFate::Killed(run) => {
            let note = comment::requeue_note(run, facts.node).filter(|_| is_requeued);
            decision.task.job =
                note.map_or(JobFate::Undecided, |note| JobFate::Requeued(queued, note));
        }
        // Slurm refuses for srun, salloc and --no-requeue jobs.
        _ if !is_requeued => note_stranded(job, decision),
        _ => {}
    }
    Ok(())
}

fn note_stranded(job: JobId, decision: &mut Decision) {
    let run = decision.state.open_run(job);
    if let Some(rejection) = run.and_then(|run| run.rejection.as_mut()) {
        rejection.stranded = true;
    }
}

/// Honours `--gpuvet-requeue`.
pub fn requeue_victim(decision: &mut Decision, facts: &Facts) -> Flow {
    let JobFate::Killed(run) = &decision.task.job else {
        return Ok(());
    };
    if requeue::refusal(run, decision.mode(facts), facts.config.jobs.max_requeues).is_some() {
        decision.task.job = JobFate::Undecided;
        return Ok(());
    }
    decision.then([Stage::BeginErrand, Stage::RequeueKilled(run.job)])
}

pub fn requeue_killed(job: JobId, decision: &mut Decision) -> Flow {
    let reply = ask!(decision, Job(job))?;
    let queued = decision.or_complain("look the job up", reply).flatten();
    match (&decision.task.job, &decision.task.trigger, queued) {
        (JobFate::Killed(run), Trigger::JobEnds(ended), Some(queued))
            if requeue::after_fault(run, ended, &queued) =>
        {
            decision.then([Stage::Requeue(job, queued)])
        }
        _ => {
            decision.task.job = JobFate::Undecided;
            Ok(())
        }
    }
}

/// A job whose GPU has died often hangs, and would otherwise hear nothing until its time ran out.
pub fn tell_victims(decision: &mut Decision, facts: &Facts) -> Flow {
    let tell = |run: &Run| {
        let is_uninformed =
            run.ended.is_none() && !run.notified && attribution::cause(run) == Cause::Hardware;
        let root = run.root().filter(|root| is_uninformed && !root.told)?;
        let message = wording::while_running(run, root, &setting(decision, facts));
        Some(Stage::Tell(run.job, message))
    };
    let messages: Vec<Stage> = decision.state.runs.iter().filter_map(tell).collect();
    decision.begin_errand(facts);
    decision.then(messages)
}

pub fn tell(job: JobId, message: String, decision: &mut Decision) -> Flow {
    let reply = decision.order(Order::Tell(job, message))?;
    let is_told = decision.or_complain("tell the job", reply).is_some();
    if let Some(run) = decision.state.open_run(job) {
        run.notified |= is_told;
    }
    Ok(())
}

pub fn setting<'a>(decision: &Decision, facts: &Facts<'a>) -> wording::Setting<'a> {
    wording::Setting {
        node: facts.node,
        zone: (facts.zone)(),
        node_is_held: decision.turns_jobs_away(facts),
    }
}

pub fn conclude(script: JobScript, decision: &mut Decision, facts: &Facts) -> Flow {
    let owner = decision.task.owner;
    let must_fail = match decision.task.job {
        // Slurm answers an exit 1 by requeueing the job, even one that its owner has just cancelled.
        JobFate::CalledOff => owner.is_none_or(|owner| owner == DrainOwner::Nobody),
        // The hold may have ended meanwhile, but this job has already been sent away.
        JobFate::TurnedAway => true,
        _ => decision.turns_jobs_away(facts),
    };
    if !must_fail {
        return Ok(());
    }
    // The drain that Slurm may add for the exit 1 must be known to be ours.
    if owner != Some(DrainOwner::SomebodyElse) {
        drain::note_failed_hook(&mut decision.state, script, facts.now.wall);
    }
    // slurmd logs this, since the script fails.
    if let Some(reason) = reason::reason(&decision.state.holds) {
        decision.say(reason);
    }
    decision.task.exit = Exit::Fail;
    Ok(())
}
