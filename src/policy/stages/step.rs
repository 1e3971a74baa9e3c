//! Tells a step's user what has hit the job. A step never probes: it may not see every GPU.

use std::time::Duration;

use super::drain::Concern;
use super::jobs::setting;
use super::{Stage, inspect, leftovers};
use crate::model::{Blame, JobError, JobId, JobStep, KernelLog, Mode, Run, StepMode};
use crate::policy::attribution::comment::{self, Entry};
use crate::policy::attribution::{self, health, wording};
use crate::policy::task::{Flow, ask};
use crate::policy::{Decision, Exit, Facts, requeue, stopping};

// Both are inside the plugin's deadlines.
const TIME_FOR_SLURM_AT_START: Duration = Duration::from_secs(1);
const TIME_FOR_SLURM_AT_END: Duration = Duration::from_secs(3);

pub fn before(step: &JobStep, decision: &mut Decision, facts: &Facts) -> Flow {
    let Some(run) = catch_up(step, TIME_FOR_SLURM_AT_START, decision, facts)? else {
        return say(step, nothing_to_report(step, facts), decision);
    };
    if step.mode == Some(StepMode::Report) {
        let seen = decision.task.observation.as_ref();
        let now = seen.map(|seen| seen.now.uptime);
        let lines = health::report(&run, &decision.state, facts.node, now);
        say(step, lines, decision)?;
    }
    if let Some(fault) = attribution::standing_fault(&run, &step.gpus) {
        let is_refused =
            step.mode == Some(StepMode::Strict) && decision.mode(facts) == Mode::Enforce;
        if is_refused {
            decision.task.exit = Exit::RefuseStep;
        }
        let lines = wording::before_step(&run, fault, is_refused, &setting(decision, facts));
        say(step, lines, decision)?;
    }
    let gpus = stopping::gpus_of(step, &run, &decision.state.gpus);
    if may_speak(step) {
        let news = leftovers::take_news(&mut decision.state, step.job, &gpus, facts.node);
        say(step, news, decision)?;
    }
    let choice = step.on_fault.unwrap_or(facts.config.jobs.on_fault);
    if let Some(run) = decision.state.open_run(step.job) {
        stopping::note_start(run, step, gpus, choice, facts.now.uptime);
    }
    let is_a_rerun = step.is_batch && run.wants_requeue && run.restarts > 0;
    decision.then((is_a_rerun && may_speak(step)).then_some(Stage::ExplainRerun(run.job)))
}

pub fn after(step: &JobStep, decision: &mut Decision, facts: &Facts) -> Flow {
    let Some(run) = catch_up(step, TIME_FOR_SLURM_AT_END, decision, facts)? else {
        return say(
            step,
            nothing_to_report(step, facts).filter(|_| step.is_last),
            decision,
        );
    };
    note_end(step, &run, decision, facts);
    // A quiet step leaves the news for one that may speak.
    let saved_run = decision
        .state
        .open_run(step.job)
        .filter(|_| may_speak(step));
    let Some(news) = saved_run.and_then(attribution::take_news) else {
        let is_due = step.is_last && step.mode == Some(StepMode::Report);
        return say(
            step,
            is_due.then(|| wording::summary(&run, facts.node)),
            decision,
        );
    };
    say(
        step,
        wording::verdict(&run, &news, &setting(decision, facts)),
        decision,
    )?;
    if !run.wants_requeue || news.blame != Blame::Hardware {
        return Ok(());
    }
    match requeue::refusal(&run, decision.mode(facts), facts.config.jobs.max_requeues) {
        None => decision.then([Stage::PromiseRequeue(run.job)]),
        refusal => say(
            step,
            [wording::requeue_outlook(refusal).to_owned()],
            decision,
        ),
    }
}

fn note_end(step: &JobStep, run: &Run, decision: &mut Decision, facts: &Facts) {
    let has_gpus = !stopping::gpus_of(step, run, &decision.state.gpus).is_empty();
    let is_news = |error: &JobError| error.blame == Blame::Hardware && !error.told;
    let is_hit =
        run.errors.iter().any(is_news) || attribution::standing_fault(run, &step.gpus).is_some();
    let Some(run) = decision.state.open_run(step.job) else {
        return;
    };
    match step
        .id
        .filter(|_| step.has_failed && step.spans_nodes && has_gpus)
    {
        Some(id) if is_hit => stopping::note_hit(run, id),
        Some(id) => run.rescue.last_failure = Some((id, facts.now.uptime)),
        None => {}
    }
    if step.is_last {
        stopping::note_end(run, step, facts.now.uptime);
    }
}

/// Takes in the log, and returns the job's run. With nothing new there, the cursor is not saved.
fn catch_up(
    step: &JobStep,
    time_for_slurm: Duration,
    decision: &mut Decision,
    facts: &Facts,
) -> Flow<Option<Run>> {
    decision.task.last_deadline = Some(facts.clock.plus(time_for_slurm));
    decision.begin_errand(facts);
    let log = decision.task.observation.as_ref().map(|seen| &seen.log);
    let has_news = log.is_some_and(KernelLog::has_news);
    // srun waits for a failed step's hook, and then reads the comment.
    let (job, writes) = (step.job, 0);
    decision.then(step.has_failed.then_some(Stage::CommentNow { job, writes }))?;
    // The job may go on for days, so a drain does not wait for its epilog. Other steps leave a drain
    // that has failed to the watcher and the health check.
    decision.then((has_news || step.has_failed).then_some(Stage::SyncDrain(Concern::News)))?;
    if has_news {
        inspect::take_in(decision, facts)?;
    }
    Ok(decision.state.open_run(step.job).cloned())
}

fn nothing_to_report(step: &JobStep, facts: &Facts) -> Option<String> {
    const WHY: &str = "it has no GPUs, or gpuvet-prolog did not run";
    (step.mode == Some(StepMode::Report))
        .then(|| format!("{}: nothing to report; {WHY}.", facts.node))
}

fn may_speak(step: &JobStep) -> bool {
    step.mode != Some(StepMode::Quiet)
}

fn say(step: &JobStep, lines: impl IntoIterator<Item = String>, decision: &mut Decision) -> Flow {
    let lines = lines.into_iter().filter(|_| may_speak(step));
    lines.for_each(|line| decision.say(line));
    Ok(())
}

pub fn explain_rerun(job: JobId, decision: &mut Decision) -> Flow {
    let text = match ask!(decision, Job(job))? {
        Ok(Some(queued)) => ask!(decision, LiveComment(queued))?.unwrap_or_default(),
        Ok(None) | Err(_) => String::new(),
    };
    let note = comment::parse(&text)
        .into_iter()
        .find_map(|entry| match entry {
            Entry::Requeued { text } => Some(text),
            _ => None,
        });
    decision.say(wording::rerun(note.as_deref()));
    Ok(())
}

/// A cancelled job's steps end too, and it must not wait for a rerun.
pub fn promise_requeue(job: JobId, decision: &mut Decision) -> Flow {
    let queued = ask!(decision, Job(job))?.ok().flatten();
    if !queued.as_ref().is_some_and(requeue::is_ruled_out) {
        decision.say(wording::requeue_outlook(None));
    }
    Ok(())
}
