//! Which steps to stop. Stopping a healthy job is as bad as a false drain, so doubt spares a step.

use std::time::Duration;

use itertools::Itertools;

use super::attribution;
use crate::checks::xid::INCIDENT_WINDOW;
use crate::model::{
    Allocation, Blame, Cause, GpuId, JobError, JobStep, KnownGpu, OnFault, Run, Share, StepId,
    StoppableStep, Uptime,
};

/// These bound the state and the job's comment, however many steps a job starts.
const MOST_STOPPABLE: usize = 256;
const MOST_HIT_STEPS: usize = 8;

/// What cannot go on after a fault.
#[derive(Clone, Copy, Debug)]
pub enum Halts {
    OneGpu,
    /// Only a step with several GPUs uses the links.
    Links,
    EveryGpu,
}

impl Halts {
    /// For a step that holds `gpus` on the node. `is_ours` is `None` if the fault names no GPU.
    pub fn a_step(self, gpus: usize, is_ours: Option<bool>) -> bool {
        match self {
            Self::OneGpu => is_ours == Some(true),
            Self::Links => gpus > 1 && is_ours != Some(false),
            Self::EveryGpu => true,
        }
    }
}

/// A shorter list than that of the faults which are blamed. The arguments are as in [`JobError`].
pub fn halts_after(kind: &str, code: Option<u32>, blame: Blame, lasting: bool) -> Option<Halts> {
    let halts = match (kind, code) {
        // The GPU is lost, its firmware hangs, or an error was not contained.
        ("xid", Some(79 | 110 | 119 | 120 | 95 | 140)) => Halts::OneGpu,
        ("fallen-off-bus" | "pcie-error" | "gsp-unresponsive" | "gpus", _) => Halts::OneGpu,
        ("xid", Some(74 | 136 | 144..=150 | 155)) | ("sxid" | "nvlink" | "fabric", _) => {
            Halts::Links
        }
        ("uvm-fatal", _) => Halts::EveryGpu,
        _ => return None,
    };
    (blame == Blame::Hardware && lasting).then_some(halts)
}

fn halts(error: &JobError) -> Option<Halts> {
    halts_after(&error.kind, error.code, error.blame, error.lasting)
}

fn stops(error: &JobError, gpus: &[GpuId]) -> bool {
    let is_ours = |gpu: &GpuId| gpus.iter().any(|ours| ours.is(gpu));
    halts(error).is_some_and(|halts| halts.a_step(gpus.len(), error.gpu.as_ref().map(is_ours)))
}

/// The fault that a step has to be stopped for.
pub fn fault<'a>(run: &'a Run, step: &StoppableStep) -> Option<&'a JobError> {
    let fatal = || run.errors.iter().filter(|error| stops(error, &step.gpus));
    // A dead GPU goes on logging errors, and they are no news to a step that was started on it.
    let is_new =
        |error: &&JobError| !fatal().any(|old| old.first_seen < step.since && old.gpu == error.gpu);
    let came_in_time = |error: &&JobError| {
        let failed = step.failed;
        failed.is_none_or(|failed| error.first_seen.since(failed) <= INCIDENT_WINDOW)
    };
    fatal()
        .filter(is_new)
        .filter(came_in_time)
        .max_by_key(|error| error.precedence())
        .filter(|_| attribution::cause(run) == Cause::Hardware)
}

/// The GPUs that a step is sure to hold.
pub fn gpus_of(step: &JobStep, run: &Run, node: &[KnownGpu]) -> Vec<GpuId> {
    match &run.allocation {
        Allocation::Gpus(shares) => {
            let has_all = step.is_batch || step.gpus.len() == shares.len();
            let is_held = |share: &&Share| {
                has_all || share.position.is_some_and(|it| step.gpus.contains(&it))
            };
            let held = shares.iter().filter(is_held);
            held.map(|share| share.gpu.clone()).dedup().collect()
        }
        Allocation::WholeNode => node.iter().map(|gpu| gpu.id.clone()).collect(),
        Allocation::Unmapped => Vec::new(),
    }
}

/// The log has been taken in, so the run's errors are all older than the step.
pub fn note_start(run: &mut Run, step: &JobStep, gpus: Vec<GpuId>, choice: OnFault, now: Uptime) {
    let since = after_all_errors(run).max(now);
    let stoppable = &mut run.rescue.stoppable;
    if step.id.is_some() {
        // A script that starts steps can carry on without one, so its job is never ended.
        stoppable.retain(|earlier| earlier.id.is_some());
    }
    if choice == OnFault::Stop && !gpus.is_empty() && (step.id.is_some() || step.is_batch) {
        let is_long_over = |step: &StoppableStep| {
            step.stop_at.is_none()
                && step
                    .failed
                    .is_some_and(|at| now.since(at) > INCIDENT_WINDOW)
        };
        stoppable.retain(|earlier| !is_long_over(earlier));
        stoppable.push(StoppableStep {
            id: step.id,
            gpus,
            since,
            failed: None,
            stop_at: None,
        });
        stoppable.drain(..stoppable.len().saturating_sub(MOST_STOPPABLE));
    }
}

/// For the end of a step's last task on this node.
pub fn note_end(run: &mut Run, step: &JobStep, now: Uptime) {
    let stoppable = &mut run.rescue.stoppable;
    let Some(place) = stoppable.iter().position(|each| each.id == step.id) else {
        return;
    };
    if step.has_failed && step.spans_nodes {
        stoppable[place].failed = Some(now);
    } else if step.id.is_some() || step.is_batch {
        stoppable.remove(place);
    }
}

/// Starts the grace of every step that a fault has hit, and calls it off if that was only an echo.
pub fn start_grace(run: &mut Run, ends: Uptime) {
    for place in 0..run.rescue.stoppable.len() {
        let is_hit = fault(run, &run.rescue.stoppable[place]).is_some();
        let step = &mut run.rescue.stoppable[place];
        step.stop_at = is_hit.then(|| step.stop_at.unwrap_or(ends));
        if let Some(id) = step.id.filter(|_| is_hit) {
            note_hit(run, id);
        }
    }
    if let Some((id, failed)) = run.rescue.last_failure {
        let came_just_after = |error: &JobError| {
            error.blame == Blame::Hardware
                && (failed..=failed.plus(INCIDENT_WINDOW)).contains(&error.first_seen)
        };
        if run.errors.iter().any(came_just_after) {
            note_hit(run, id);
        }
    }
}

/// The fault that the running job has yet to be warned of. A GPU is news again when it dies.
pub fn unannounced(run: &Run) -> Option<&JobError> {
    let is_news = |error: &&JobError| {
        let (gpu, is_dead) = warning_for(error);
        let covers = |(known, was_dead): &(_, bool)| *known == gpu && (*was_dead || !is_dead);
        error.blame == Blame::Hardware && !error.told && !run.rescue.warned_of.iter().any(covers)
    };
    let news = run.errors.iter().filter(is_news);
    news.max_by_key(|error| error.precedence())
        .filter(|_| attribution::cause(run) == Cause::Hardware)
}

/// One warning stands for all that has happened so far.
pub fn note_warning(run: &mut Run) {
    let faults = run
        .errors
        .iter()
        .filter(|error| error.blame == Blame::Hardware);
    run.rescue.warned_of = faults.map(warning_for).collect();
    run.notified = true;
}

fn warning_for(error: &JobError) -> (Option<GpuId>, bool) {
    (error.gpu.clone(), halts(error).is_some())
}

/// What happens in a dry run stops nothing, not even once the dry run is over.
pub fn spare_all(run: &mut Run) {
    let since = after_all_errors(run);
    for step in &mut run.rescue.stoppable {
        (step.since, step.stop_at) = (step.since.max(since), None);
    }
}

pub fn note_hit(run: &mut Run, step: StepId) {
    let hit = &mut run.rescue.hit_steps;
    if !hit.contains(&step) {
        hit.push(step);
        hit.drain(..hit.len().saturating_sub(MOST_HIT_STEPS));
    }
}

fn after_all_errors(run: &Run) -> Uptime {
    let latest = run.errors.iter().map(|error| error.first_seen).max();
    latest.map_or_else(Uptime::default, |at| at.plus(Duration::from_micros(1)))
}
