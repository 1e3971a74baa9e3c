//! Acts on single jobs: lets them start or turns them away, and requeues them.
//!
//! A prolog saves the hold, drains, requeues and exits 1, and each step covers a gap in the others. Slurm
//! can lose a drain, a drain alone does not stop this job, and an exit 1 alone leaves the job held and the
//! node under the reason "Prolog error".

use std::time::Duration;

use super::comments::Retries;
use super::drain::Concern;
use super::inspect::{self, Effort};
use super::{BRIEFLY, Stage, gpu_test};
use crate::model::{JobId, JobScript, Mode, QueuedJob, Rejection, Run};
use crate::policy::attribution::{comment, wording};
use crate::policy::runs::Trigger;
use crate::policy::task::{Flow, JobFate, ask};
use crate::policy::{Decision, DrainOwner, Exit, Facts, Order, drain, reason, requeue};

const TIME_TO_TELL: Duration = Duration::from_secs(2);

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
    if let Some(test) = gpu_test::before_job(decision, facts) {
        decision.then([Stage::SyncDrain(Concern::Holds), Stage::GateJob])?;
        return decision.then(test);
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
            // A message must not cost the job its requeue.
            decision.task.deadline = facts.clock.plus(TIME_TO_TELL);
            let tell = decision.action(Order::Tell(job, wording::rejection(facts.node, fault)));
            return decision.then([
                Stage::Try("tell the job", tell),
                Stage::BeginErrand,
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
        JobFate::Killed(_) if is_requeued => note_requeue(queued, decision, facts),
        JobFate::Killed(_) => decision.task.job = JobFate::Undecided,
        // Slurm refuses for srun, salloc and --no-requeue jobs.
        _ if !is_requeued => note_stranded(job, decision),
        _ => {}
    }
    Ok(())
}

fn note_requeue(queued: QueuedJob, decision: &mut Decision, facts: &Facts) {
    if let JobFate::Killed(run) = &decision.task.job {
        let note = comment::requeue_note(run, facts.node);
        decision.task.job = note.map_or(JobFate::Undecided, |note| JobFate::Requeued(queued, note));
    }
}

fn note_stranded(job: JobId, decision: &mut Decision) {
    let run = decision.state.open_run(job);
    if let Some(rejection) = run.and_then(|run| run.rejection.as_mut()) {
        rejection.stranded = true;
    }
}

/// Honours `--gpuvet-requeue`, and finds out whether the job has been requeued already.
pub fn requeue_victim(decision: &mut Decision, facts: &Facts) -> Flow {
    let JobFate::Killed(run) = &decision.task.job else {
        return Ok(());
    };
    if !is_to_be_rerun(run, decision, facts) && run.rescue.comment.is_none() {
        decision.task.job = JobFate::Undecided;
        return Ok(());
    }
    decision.then([Stage::BeginErrand, Stage::RequeueKilled(run.job)])
}

pub fn is_to_be_rerun(run: &Run, decision: &Decision, facts: &Facts) -> bool {
    let refusal = requeue::refusal(run, decision.mode(facts), facts.config.jobs.max_requeues);
    run.wants_requeue && refusal.is_none()
}

pub fn requeue_killed(job: JobId, decision: &mut Decision, facts: &Facts) -> Flow {
    let reply = ask!(decision, Job(job))?;
    let queued = decision.or_complain("look the job up", reply).flatten();
    match (&decision.task.job, &decision.task.trigger, queued) {
        // The note replaces this run's verdict, which must not pass for the next run's.
        (JobFate::Killed(run), _, Some(queued)) if queued.restarts > run.restarts => {
            note_requeue(queued, decision, facts);
            Ok(())
        }
        (JobFate::Killed(run), Trigger::JobEnds(ended), Some(queued))
            if is_to_be_rerun(run, decision, facts)
                && requeue::after_fault(run, ended, &queued) =>
        {
            decision.then([Stage::Requeue(job, queued)])
        }
        _ => {
            decision.task.job = JobFate::Undecided;
            Ok(())
        }
    }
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
