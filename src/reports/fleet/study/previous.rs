//! The main figures of the period before, as far as the records reach back.

use std::ops::Range;

use jiff::Timestamp;
use serde::Serialize;

use super::{Downtime, Evidence, JobTotals, Method, one_period};

#[derive(Debug, Serialize)]
pub struct Previous {
    pub since: Timestamp,
    pub until: Timestamp,
    /// Where the shortest of the records behind these figures starts. If after `since`, they may be low.
    pub records_begin: Timestamp,
    pub faults: usize,
    pub uncorrectable: usize,
    pub jobs: Option<JobTotals>,
    pub downtime: Option<Downtime>,
}

/// It is as long as `period`, and ends where that starts.
pub fn period_before(period: &Range<Timestamp>) -> Range<Timestamp> {
    let length = period.end.duration_since(period.start);
    period.start.checked_sub(length).unwrap_or(Timestamp::MIN)..period.start
}

impl Previous {
    /// `None` unless the main source of faults starts before the period. No record is not the same as no fault.
    pub fn of(evidence: &Evidence, method: &Method) -> Option<Self> {
        // An export also lists whatever was under way at its start, so only the ends tell its reach.
        let runs = evidence.jobs.iter().flat_map(|jobs| &jobs.runs);
        let jobs_begin = runs.filter_map(|job| job.end).min();
        let drains = evidence.drains.iter().flatten();
        let drain_ends = drains.filter_map(|drain| drain.end);
        let drains_begin = drain_ends
            .chain(jobs_begin.filter(|_| evidence.is_from_slurm))
            .min();

        let reaching = |begin: Option<Timestamp>| begin.filter(|it| *it < method.period.start);
        let faults_begin = reaching(evidence.logs_begin.or(drains_begin).or(jobs_begin))?;
        let (jobs_begin, drains_begin) = (reaching(jobs_begin), reaching(drains_begin));

        let period = period_before(&method.period);
        let study = one_period(
            evidence,
            &Method {
                period,
                ..method.clone()
            },
        );
        let begins = jobs_begin.into_iter().chain(drains_begin);
        Some(Self {
            since: study.since,
            until: study.until,
            records_begin: begins.fold(faults_begin, Timestamp::max),
            faults: study.faults,
            uncorrectable: study.memory.uncorrectable,
            jobs: study.jobs.filter(|_| jobs_begin.is_some()),
            downtime: study
                .downtime
                .filter(|_| drains_begin.is_some() || evidence.drains.is_none()),
        })
    }
}
