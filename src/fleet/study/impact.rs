//! Lays jobs over errors: which were running, and which failed just afterwards.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::errors::{Error, RECORDING_DELAY};
use super::verdicts::Verdict;
use super::{Method, hours, later_by};
use crate::fleet::accounting::{Job, Jobs};
use crate::fleet::without_domain;
use crate::model::{Cause, EventName, GpuId};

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
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Toll {
    pub hit: usize,
    pub failed: usize,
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

/// One node's errors, indexed so that a job finds its own by bisection.
struct NodeErrors {
    places: Range<usize>,
    /// The latest end of any error up to each.
    reach: Vec<Timestamp>,
}

impl NodeErrors {
    fn index(errors: &[Error]) -> HashMap<&str, Self> {
        let mut start = 0;
        let nodes = errors.chunk_by(|a, b| a.node == b.node).map(|own| {
            let places = start..start + own.len();
            start = places.end;
            let reach = own.iter().scan(Timestamp::MIN, |reach, error| {
                *reach = error.last.max(*reach);
                Some(*reach)
            });
            (
                &*own[0].node,
                Self {
                    places,
                    reach: reach.collect(),
                },
            )
        });
        nodes.collect()
    }

    fn during<'a>(
        &self,
        job: &'a Job,
        errors: &'a [Error],
    ) -> impl Iterator<Item = usize> + use<'a> {
        let over = self.reach.partition_point(|reach| *reach < job.start);
        // Accounting drops fractions of a second, so an error in a job's last second seems to follow it.
        let end = job.end.map_or(i64::MAX, |end| end.as_second());
        (self.places.start + over..self.places.end)
            .take_while(move |place| errors[*place].first.as_second() <= end)
            .filter(|place| errors[*place].last >= job.start)
    }
}

impl<'a> Impact<'a> {
    pub fn of(
        jobs: &'a Jobs,
        errors: &'a [Error],
        verdicts: &'a [Verdict],
        method: &Method,
    ) -> Self {
        let index = NodeErrors::index(errors);
        let troubled: Vec<Vec<&NodeErrors>> = jobs
            .node_lists
            .iter()
            .map(|list| {
                list.expand()
                    .iter()
                    .filter_map(|node| index.get(without_domain(node)))
                    .collect()
            })
            .collect();
        let blamed = verdicts
            .iter()
            .filter(|verdict| verdict.cause == Cause::Hardware);
        let blamed = blamed.into_group_map_by(|verdict| &*verdict.job);

        let mut impact = Self {
            bystanders: vec![Bystanders::default(); errors.len()],
            ..Self::default()
        };
        for (run, job) in jobs.runs.iter().enumerate() {
            if job.start >= method.period.end
                || job.end.is_some_and(|end| end < method.period.start)
            {
                continue;
            }
            let met = troubled[job.nodes]
                .iter()
                .flat_map(|node| node.during(job, errors));
            let met: Vec<_> = met
                .map(|place| (place, is_failed_by(job, &errors[place], method)))
                .collect();
            impact.count(job, &met, errors);

            let killers = met
                .iter()
                .filter(|(place, failed)| *failed && errors[*place].is_fatal);
            let killers =
                killers.map(|(place, _)| (&*errors[*place].node, errors[*place].gpu.as_ref()));
            let own = blamed
                .get(&*job.id)
                .into_iter()
                .flatten()
                .filter(|verdict| is_about(verdict, job));
            let own = own.map(|verdict| (&*verdict.node, verdict.gpu.as_ref()));
            let (killers, own): (Vec<_>, Vec<_>) = (killers.collect(), own.collect());

            let totals = &mut impact.totals;
            totals.total += 1;
            totals.gpu_hours += f64::from(job.gpus) * hours(&method.clip(job.start, job.end));
            totals.failed_by_hardware += usize::from(!killers.is_empty());
            totals.confirmed += usize::from(!killers.is_empty() && !own.is_empty());
            let spent = f64::from(job.gpus) * hours(&(job.start..job.end.unwrap_or(job.start)));
            if job.has_failed && !(killers.is_empty() && own.is_empty()) {
                totals.lost_to_hardware += 1;
                totals.gpu_hours_lost_to_hardware += spent;
                let places = killers.into_iter().chain(own);
                impact
                    .casualties
                    .extend(places.map(|(node, gpu)| Casualty { run, node, gpu }));
            } else if met.iter().any(|(_, failed)| *failed) {
                totals.gpu_hours_lost_to_other_errors += spent;
            }
        }
        impact
    }

    /// `met` holds each error's place, and whether the job failed by it. A job counts once for each Xid.
    fn count(&mut self, job: &'a Job, met: &[(usize, bool)], errors: &[Error]) {
        let mut names: BTreeMap<EventName, bool> = BTreeMap::new();
        for &(place, failed) in met {
            *names.entry(errors[place].name).or_default() |= failed;
            if let Some(user) = job.user.as_deref() {
                self.bystanders[place].running.add(user);
                if failed {
                    self.bystanders[place].failed.add(user);
                }
            }
        }
        self.totals.hit += usize::from(!names.is_empty());
        self.totals.failed += usize::from(names.values().any(|failed| *failed));
        for (name, failed) in names {
            let toll = self.by_name.entry(name).or_default();
            toll.hit += 1;
            toll.failed += usize::from(failed);
        }
    }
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
