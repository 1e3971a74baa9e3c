//! Lays jobs over errors: which were running, which failed just afterwards, and which hung.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::errors::{Error, RECORDING_DELAY};
use super::hangs::{Blow, Hang};
use super::sweep::Sweep;
use super::verdicts::Verdict;
use super::{Method, hours, later_by};
use crate::model::{Cause, EventName, GpuId};
use crate::reports::fleet::NodeName;
use crate::reports::fleet::accounting::Job;

#[derive(Clone, Debug, Default, Serialize)]
pub struct JobTotals {
    /// Runs that overlap the period.
    pub total: usize,
    pub gpu_hours: f64,
    pub hit: usize,
    /// By any error, a program's own included.
    pub failed: usize,
    pub failed_by_hardware: usize,
    /// Those of the above that gpuvet also blamed on hardware.
    pub confirmed: usize,
    /// Failed by hardware according to the estimate, to gpuvet, or to both.
    pub lost_to_hardware: usize,
    /// Each failed run counts whole, since accounting knows nothing of checkpoints.
    pub gpu_hours_lost_to_hardware: f64,
    pub gpu_hours_lost_to_other_errors: f64,
    /// They outlived a fault that kills jobs, and never completed.
    pub hung: usize,
    /// After the fault.
    pub gpu_hours_hung: f64,
    /// The hung jobs that `on-fault = "stop"` would have ended sooner.
    pub stoppable: usize,
    pub gpu_hours_stop_would_save: f64,
    /// Lost to hardware or hung. A run can be both, and counts once and whole.
    pub killed: usize,
    pub gpu_hours_killed: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Toll {
    pub hit: usize,
    pub failed: usize,
    /// Those that it did not fail.
    pub hung: usize,
}

/// A run that hardware failed, by the estimate or by gpuvet's verdict, and where.
#[derive(Clone, Copy, Debug)]
pub struct Casualty<'a> {
    pub run: usize,
    pub node: &'a str,
    pub gpu: Option<&'a GpuId>,
}

/// Whose program met an error. On a shared node, that may not be known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bystanders<'a> {
    running: Sole<'a>,
    failed: Sole<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Sole<'a> {
    #[default]
    Nobody,
    User(&'a str),
    Several,
}

impl<'a> Sole<'a> {
    fn add(&mut self, user: &'a str) {
        let is_alone = *self == Self::Nobody || *self == Self::User(user);
        *self = if is_alone {
            Self::User(user)
        } else {
            Self::Several
        };
    }
}

impl<'a> Bystanders<'a> {
    pub fn user(self) -> Option<&'a str> {
        match (self.failed, self.running) {
            (Sole::User(user), _) | (_, Sole::User(user)) => Some(user),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Impact<'a> {
    pub totals: JobTotals,
    pub by_name: BTreeMap<EventName, Toll>,
    pub casualties: Vec<Casualty<'a>>,
    /// One for each error.
    pub bystanders: Vec<Bystanders<'a>>,
}

/// An error that came while a job ran.
#[derive(Clone, Copy)]
struct Encounter<'a> {
    place: usize,
    error: &'a Error,
    /// Whether the job failed just afterwards.
    was_its_end: bool,
}

/// What one error did to one job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Survived,
    Hung,
    Failed,
}

impl<'a> Impact<'a> {
    /// `jobs` must be in order of start.
    pub fn of(
        jobs: &'a [Job],
        errors: &'a [Error],
        verdicts: &'a [Verdict],
        method: &Method,
    ) -> Self {
        debug_assert!(jobs.is_sorted_by_key(|job| job.start));
        let blamed = verdicts
            .iter()
            .filter(|verdict| verdict.cause == Cause::Hardware)
            .into_group_map_by(|verdict| &*verdict.job);
        let is_in_the_period = |job: &Job| {
            job.start < method.period.end && job.end.is_none_or(|end| method.period.start <= end)
        };

        let mut sweep = Sweep::over(errors);
        let mut impact = Self {
            bystanders: vec![Bystanders::default(); errors.len()],
            ..Self::default()
        };
        for (run, job) in jobs.iter().enumerate() {
            if !is_in_the_period(job) {
                continue;
            }
            let encounter = |place| Encounter {
                place,
                error: &errors[place],
                was_its_end: is_failed_by(job, &errors[place], method),
            };
            let met: Vec<_> = sweep
                .errors_during(job)
                .into_iter()
                .map(encounter)
                .collect();
            let verdicts = blamed.get(&*job.id).map_or(&[][..], Vec::as_slice);

            impact.totals.total += 1;
            impact.totals.gpu_hours += gpu_hours(job, method.clip(job.start, job.end));
            let hang = hang(job, &met, verdicts, method);
            impact.count_hits(job, &met, hang.is_some());
            impact.count_losses(run, job, &met, verdicts, hang);
        }
        impact
    }

    fn count_losses(
        &mut self,
        run: usize,
        job: &Job,
        met: &[Encounter<'a>],
        verdicts: &[&'a Verdict],
        hang: Option<Hang>,
    ) {
        let casualty = |node: &'a NodeName, gpu: &'a Option<GpuId>| Casualty {
            run,
            node,
            gpu: gpu.as_ref(),
        };
        let estimated: Vec<_> = met
            .iter()
            .filter(|met| met.was_its_end && met.error.is_fatal)
            .map(|met| casualty(&met.error.node, &met.error.gpu))
            .collect();
        let judged: Vec<_> = verdicts
            .iter()
            .filter(|verdict| is_about(verdict, job))
            .map(|verdict| casualty(&verdict.node, &verdict.gpu))
            .collect();

        let totals = &mut self.totals;
        totals.failed_by_hardware += usize::from(!estimated.is_empty());
        totals.confirmed += usize::from(!estimated.is_empty() && !judged.is_empty());
        let spent = gpu_hours(job, job.start..job.end.unwrap_or(job.start));
        let is_lost = job.has_failed && !(estimated.is_empty() && judged.is_empty());
        if is_lost {
            totals.lost_to_hardware += 1;
            totals.gpu_hours_lost_to_hardware += spent;
            self.casualties.extend(estimated.into_iter().chain(judged));
        }
        if let Some(hang) = hang {
            totals.hung += 1;
            totals.gpu_hours_hung += hang.gpu_hours;
            totals.stoppable += usize::from(hang.gpu_hours_stoppable.is_some());
            totals.gpu_hours_stop_would_save += hang.gpu_hours_stoppable.unwrap_or(0.0);
        }
        if is_lost || hang.is_some() {
            totals.killed += 1;
            totals.gpu_hours_killed += spent;
        } else if met.iter().any(|met| met.was_its_end) {
            totals.gpu_hours_lost_to_other_errors += spent;
        }
    }

    /// A job counts once for each Xid.
    fn count_hits(&mut self, job: &'a Job, met: &[Encounter], has_hung: bool) {
        let mut names: BTreeMap<EventName, Fate> = BTreeMap::new();
        for met in met {
            let fate = match (met.was_its_end, has_hung && met.error.is_fatal) {
                (true, _) => Fate::Failed,
                (false, true) => Fate::Hung,
                (false, false) => Fate::Survived,
            };
            let worst = names.entry(met.error.name).or_insert(fate);
            *worst = fate.max(*worst);
            if let Some(user) = job.user.as_deref() {
                self.bystanders[met.place].running.add(user);
                if met.was_its_end {
                    self.bystanders[met.place].failed.add(user);
                }
            }
        }
        self.totals.hit += usize::from(!names.is_empty());
        self.totals.failed += usize::from(names.values().any(|fate| *fate == Fate::Failed));
        for (name, fate) in names {
            let toll = self.by_name.entry(name).or_default();
            toll.hit += 1;
            toll.failed += usize::from(fate == Fate::Failed);
            toll.hung += usize::from(fate == Fate::Hung);
        }
    }
}

fn hang(job: &Job, met: &[Encounter], verdicts: &[&Verdict], method: &Method) -> Option<Hang> {
    let logged = met.iter().filter_map(|met| Blow::of_error(met.error));
    let judged = verdicts.iter().filter(|verdict| is_about(verdict, job));
    let blows = logged.chain(judged.map(|verdict| Blow::of_verdict(verdict)));
    let failed_just_after = met.iter().any(|met| met.was_its_end && met.error.is_fatal);
    Hang::of(job, &blows.collect_vec(), failed_just_after, method)
}

fn gpu_hours(job: &Job, stretch: Range<Timestamp>) -> f64 {
    f64::from(job.gpus) * hours(&stretch)
}

fn is_failed_by(job: &Job, error: &Error, method: &Method) -> bool {
    let deadline = later_by(error.last, method.failure_window);
    job.has_failed && job.end.is_some_and(|end| end <= deadline)
}

/// A requeued job has several runs under one id.
fn is_about(verdict: &Verdict, job: &Job) -> bool {
    job.start <= verdict.at
        && job
            .end
            .is_none_or(|end| verdict.at <= later_by(end, RECORDING_DELAY))
}
