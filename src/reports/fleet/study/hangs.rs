//! Jobs that outlived a fault and never completed, and how much sooner gpuvet could have ended them.

use jiff::Timestamp;

use super::errors::Error;
use super::verdicts::Verdict;
use super::{Method, hours, later_by};
use crate::checks::xid::INCIDENT_WINDOW;
use crate::policy::Halts;
use crate::reports::fleet::accounting::Job;

/// A fault of a kind that kills jobs.
#[derive(Clone, Copy, Debug)]
pub struct Blow {
    pub at: Timestamp,
    pub halts: Option<Halts>,
    pub names_a_gpu: bool,
}

impl Blow {
    pub fn of_error(error: &Error) -> Option<Self> {
        error.is_fatal.then_some(Self {
            at: error.first,
            halts: error.halts,
            names_a_gpu: error.gpu.is_some(),
        })
    }

    pub fn of_verdict(verdict: &Verdict) -> Self {
        Self {
            at: verdict.at,
            halts: verdict.halts,
            names_a_gpu: verdict.gpu.is_some(),
        }
    }

    /// Accounting does not say which of a node's GPUs a job held, so the failed one is taken for its own.
    fn would_stop(&self, job: &Job) -> bool {
        let gpus_on_a_node = u64::from(job.gpus).div_ceil(job.nodes.count().max(1));
        let is_ours = self.names_a_gpu.then_some(true);
        let halts_it = |halts: Halts| halts.a_step(gpus_on_a_node as usize, is_ours);
        // A step that began after the fault is spared.
        job.start <= self.at && self.halts.is_some_and(halts_it)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Hang {
    /// From the first fault to the job's end.
    pub gpu_hours: f64,
    /// The part that came after `on-fault = "stop"` would have ended the job.
    pub gpu_hours_stoppable: Option<f64>,
}

impl Hang {
    /// `failed_just_after` says that the job failed within the failure window of one of `blows`.
    pub fn of(job: &Job, blows: &[Blow], failed_just_after: bool, method: &Method) -> Option<Self> {
        let end = job.end.filter(|_| job.was_cut_short)?;
        let first = blows.iter().map(|blow| blow.at).min()?.max(job.start);
        let mut deadline = later_by(first, method.failure_window);
        if failed_just_after {
            // One fault can take this long to log, and a job that fails at its last line never hung.
            deadline = later_by(deadline, INCIDENT_WINDOW);
        }
        if end <= deadline {
            return None;
        }
        let stopping = blows.iter().filter(|blow| blow.would_stop(job));
        let stop = stopping.map(|blow| later_by(blow.at, method.stop_grace));
        let gpu_hours_from = |time| f64::from(job.gpus) * hours(&(time..end));
        Some(Self {
            gpu_hours: gpu_hours_from(first),
            gpu_hours_stoppable: stop.min().filter(|stop| *stop < end).map(gpu_hours_from),
        })
    }
}
