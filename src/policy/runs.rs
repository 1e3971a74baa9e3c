//! Opens a run at each prolog and closes it at the first epilog.

use crate::checks::xid::INCIDENT_WINDOW;
use crate::model::{
    Allocation, Cause, Doubt, Job, JobId, Moment, Policy, Record, Run, Share, State,
};
use crate::policy::attribution::{self, GpuError};

/// These bound the state on a node whose epilog never runs.
const MOST_OPEN_RUNS: usize = 1024;
const MOST_ENDED_RUNS: usize = 16;
const MOST_ENDED_JOBS: usize = 128;

/// The job for which the node is inspected.
#[derive(Clone, Debug, Default)]
pub enum Trigger {
    JobStarts(Job),
    JobEnds(Job),
    #[default]
    NoJob,
}

pub fn update(
    state: &mut State,
    trigger: &Trigger,
    errors: &[GpuError],
    doubt: Option<Doubt>,
    now: &Moment,
) -> Vec<Record> {
    if let Trigger::JobEnds(job) = trigger {
        // The epilog runs even where the prolog did not, and on some releases it can run twice.
        // By the second time, the job may have been requeued.
        let has_ended =
            |&(id, restarts): &(JobId, u32)| id == job.id && job.restarts <= restarts + 1;
        let is_a_repeat = state.ended_jobs.iter().any(has_ended);
        remember_end(state, job.id, job.restarts);
        if !is_a_repeat && !state.runs.iter().any(|run| run.job == job.id) {
            state.runs.push(Run {
                doubt: Some(Doubt::NoStart),
                ..new_run(job, state, now)
            });
        }
    }
    let mut records = attribute_to_runs(&mut state.runs, errors);
    for run in state.runs.iter_mut().filter(|run| run.ended.is_none()) {
        cast_doubt(run, doubt);
    }

    match trigger {
        Trigger::JobStarts(job) => records.extend(open(state, job, now)),
        Trigger::JobEnds(job) => records.extend(state.open_run(job.id).map(|run| {
            run.has_failed = job.has_failed();
            close(run, now)
        })),
        Trigger::NoJob => {}
    }
    forget_old_runs(&mut state.runs, now);
    records
}

fn remember_end(state: &mut State, job: JobId, restarts: u32) {
    state.ended_jobs.push((job, restarts));
    let excess = state.ended_jobs.len().saturating_sub(MOST_ENDED_JOBS);
    state.ended_jobs.drain(..excess);
}

/// For errors that the journal hands over late. A run that began after one has nothing to do with it.
pub fn attribute_late(runs: &mut [Run], errors: &[GpuError]) -> Vec<Record> {
    runs.sort_by_key(|run| run.began.uptime);
    let attribute = |error: &GpuError| {
        let earlier = runs.partition_point(|run| run.began.uptime <= error.error.last_seen);
        attribute_to_runs(&mut runs[..earlier], std::slice::from_ref(error))
    };
    errors.iter().flat_map(attribute).collect()
}

/// Returns the ended runs whose verdict this amends.
fn attribute_to_runs(runs: &mut [Run], errors: &[GpuError]) -> Vec<Record> {
    let before: Vec<Cause> = runs.iter().map(attribution::cause).collect();
    for error in errors {
        attribution::attribute_to_runs(runs, error);
    }
    let is_amended =
        |(run, before): &(&Run, Cause)| run.ended.is_some() && attribution::cause(run) != *before;
    runs.iter()
        .zip(before)
        .filter(is_amended)
        .map(|(run, _)| record(run))
        .collect()
}

pub fn close_after_crash(
    state: &mut State,
    errors: &[GpuError],
    last_seen: &Moment,
) -> Vec<Record> {
    let mut records = attribute_to_runs(&mut state.runs, errors);
    let runs = std::mem::take(&mut state.runs).into_iter();
    for mut run in runs.filter(|run| run.ended.is_none()) {
        // Slurm runs its epilog once the node is back.
        remember_end(state, run.job, run.restarts);
        cast_doubt(&mut run, Some(Doubt::NodeWentDown));
        records.push(close(&mut run, last_seen));
    }
    records
}

fn new_run(job: &Job, state: &State, now: &Moment) -> Run {
    let allocation = attribution::allocate(&job.gpus, &state.gpus);
    Run {
        uid: job.uid,
        wants_requeue: job.wants_requeue,
        ..Run::new(job.id, job.restarts, allocation, now.clone())
    }
}

fn open(state: &mut State, job: &Job, now: &Moment) -> Option<Record> {
    let is_full = state.runs.len() >= MOST_OPEN_RUNS + MOST_ENDED_RUNS;
    let abandoned = match state.open_run(job.id) {
        Some(run) if run.restarts == job.restarts && run.rejection.is_none() => return None,
        Some(earlier_run) => Some(earlier_run),
        None => state
            .runs
            .iter_mut()
            .find(|run| is_full && run.ended.is_none()),
    };
    let record = abandoned.map(|run| {
        cast_doubt(run, Some(Doubt::NoEnd));
        close(run, now)
    });

    // From here on, an error on these GPUs is the new run's.
    let run = new_run(job, state, now);
    state
        .runs
        .retain(|old| old.ended.is_none() || (old.job != run.job && !overlap(old, &run)));
    state.runs.push(run);
    record
}

/// In dry-run mode or in a storm, a job is let onto GPUs that are known to be bad.
pub fn inherit_faults(state: &mut State, job: JobId, policy: &Policy) {
    let is_admitted = !state.turns_jobs_away(policy);
    let holds = state.holds_in(state.mode(policy));
    if let Some(run) = state.open_run(job).filter(|_| is_admitted) {
        attribution::inherit(run, &holds);
    }
}

/// The other open runs that hold one of this job's whole GPUs.
pub fn rivals(state: &State, job: JobId) -> Vec<JobId> {
    let is_whole = |share: &Share| {
        state
            .known(&share.gpu)
            .is_some_and(|gpu| gpu.board.mig_instances.is_empty())
    };
    let has_whole_gpus = |run: &&Run| match &run.allocation {
        Allocation::Gpus(shares) => run.ended.is_none() && shares.iter().all(is_whole),
        Allocation::WholeNode | Allocation::Unmapped => false,
    };
    let runs = || state.runs.iter().filter(has_whole_gpus);
    let ours = runs().find(|run| run.job == job);
    let is_a_rival = |run: &&Run| run.job != job && ours.is_some_and(|ours| overlap(ours, run));
    runs().filter(is_a_rival).map(|run| run.job).collect()
}

/// For runs that are known to be over, though no epilog said so.
pub fn abandon(state: &mut State, jobs: &[JobId]) -> Vec<Record> {
    let now = state.last_inspection.clone().unwrap_or_default();
    let is_over = |run: &mut Run| run.ended.is_none() && jobs.contains(&run.job);
    let close = |mut run| {
        cast_doubt(&mut run, Some(Doubt::NoEnd));
        close(&mut run, &now)
    };
    state.runs.extract_if(.., is_over).map(close).collect()
}

fn overlap(left: &Run, right: &Run) -> bool {
    match (&left.allocation, &right.allocation) {
        (Allocation::Gpus(left), Allocation::Gpus(right)) => left
            .iter()
            .any(|ours: &Share| right.iter().any(|theirs| ours.gpu.is(&theirs.gpu))),
        _ => true,
    }
}

fn cast_doubt(run: &mut Run, doubt: Option<Doubt>) {
    if run.allocation != Allocation::Gpus(Vec::new()) && run.rejection.is_none() {
        run.doubt = run.doubt.or(doubt);
    }
}

fn close(run: &mut Run, now: &Moment) -> Record {
    run.ended = Some(now.clone());
    record(run)
}

fn record(run: &Run) -> Record {
    Record::RunEnded {
        run: run.clone(),
        cause: attribution::cause(run),
    }
}

fn forget_old_runs(runs: &mut Vec<Run>, now: &Moment) {
    runs.retain(|run| {
        run.ended
            .as_ref()
            .is_none_or(|end| now.uptime.since(end.uptime) <= INCIDENT_WINDOW)
    });
    let ended = runs
        .iter()
        .enumerate()
        .filter_map(|(place, run)| Some((run.ended.as_ref()?.uptime, place)));
    let ended: Vec<_> = ended.collect();
    if let Some((_, oldest)) = ended.iter().min().filter(|_| ended.len() > MOST_ENDED_RUNS) {
        runs.remove(*oldest);
    }
}
