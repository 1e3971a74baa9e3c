//! A reliability study, by the method that NCSA published for its Delta cluster.

mod at_risk;
mod diagnosis;
mod errors;
mod estimate;
mod hangs;
mod hardware;
mod impact;
mod lemons;
mod node_rates;
mod outages;
mod previous;
mod rates;
mod sweep;
mod timeline;
mod vendor;
mod verdicts;
mod would_drain;

use std::ops::Range;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::accounting::{DrainEvent, Jobs};
use super::logs::{Entry, SavedIncident};
use at_risk::NodeAtRisk;
use errors::Observations;
use impact::Impact;
use vendor::VendorCase;
use would_drain::WouldDrain;

pub use estimate::Estimate;
pub use hardware::{Hardware, Model};
pub use impact::JobTotals;
pub use lemons::{Lemon, Lemons};
pub use node_rates::NodeRates;
pub use outages::Downtime;
pub use previous::{Previous, period_before};
pub use rates::{ErrorRate, Memory, ModelRates};
pub use timeline::Timeline;

/// Everything that was read. `None` means not given, which differs from empty.
#[derive(Debug, Default)]
pub struct Evidence {
    pub incidents: Vec<SavedIncident>,
    pub entries: Vec<Entry>,
    pub jobs: Option<Jobs>,
    pub drains: Option<Vec<DrainEvent>>,
    /// The first dated line, error or not.
    pub logs_begin: Option<Timestamp>,
    /// Then the drains reach as far back as the jobs, even if there was none.
    pub is_from_slurm: bool,
}

#[derive(Clone, Debug)]
pub struct Method {
    pub period: Range<Timestamp>,
    /// Identical errors on one GPU no further apart than this are one error.
    pub merge_window: Duration,
    /// A job that failed no later than this after an error was failed by it.
    pub failure_window: Duration,
    /// As in the configuration.
    pub stop_grace: Duration,
    pub hardware: Hardware,
}

impl Method {
    fn hours(&self) -> f64 {
        hours(&self.period)
    }

    fn gpu_hours(&self) -> Option<f64> {
        self.hardware.gpus().map(|gpus| gpus as f64 * self.hours())
    }

    fn clip(&self, start: Timestamp, end: Option<Timestamp>) -> Range<Timestamp> {
        clip(&self.period, start, end)
    }
}

/// The part of a stretch of time that lies in the period. One with no end lasts to the period's.
fn clip(period: &Range<Timestamp>, start: Timestamp, end: Option<Timestamp>) -> Range<Timestamp> {
    start.max(period.start)..end.map_or(period.end, |end| end.min(period.end))
}

fn hours(stretch: &Range<Timestamp>) -> f64 {
    stretch
        .end
        .duration_since(stretch.start)
        .as_secs_f64()
        .max(0.0)
        / 3600.0
}

fn later_by(time: Timestamp, window: Duration) -> Timestamp {
    time.checked_add(window).unwrap_or(Timestamp::MAX)
}

/// Unlike `sum`, never gives the -0.0 that would be printed as "-0".
fn total(amounts: impl IntoIterator<Item = f64>) -> f64 {
    amounts.into_iter().fold(0.0, |sum, amount| sum + amount)
}

#[derive(Debug, Serialize)]
pub struct Study {
    pub since: Timestamp,
    pub until: Timestamp,
    pub merge_window_seconds: f64,
    pub failure_window_seconds: f64,
    pub gpus: Option<u64>,
    pub gpu_hours: Option<f64>,
    /// Hardware faults, where all that one node suffers within an hour is one.
    pub faults: usize,
    pub mtbf_gpu_hours: Option<Estimate>,
    pub xids: Vec<ErrorRate>,
    /// SXids, and faults with no number.
    pub other_errors: Vec<ErrorRate>,
    pub memory: Memory,
    pub models: Vec<ModelRates>,
    pub jobs: Option<JobTotals>,
    pub verdicts: verdicts::VerdictTotals,
    pub downtime: Option<Downtime>,
    pub would_drain: WouldDrain,
    pub vendor: Vec<VendorCase>,
    pub lemons: Lemons,
    pub at_risk: Vec<NodeAtRisk>,
    pub previous: Option<Previous>,
    pub timeline: Timeline,
    pub skipped: errors::Skipped,
}

impl Study {
    /// Xids and other errors together, the commonest first.
    pub fn errors(&self) -> impl Iterator<Item = &ErrorRate> {
        self.xids
            .iter()
            .merge_by(&self.other_errors, |xid, other| xid.count >= other.count)
    }
}

pub fn study(evidence: &Evidence, method: &Method) -> Study {
    Study {
        previous: Previous::of(evidence, method),
        ..one_period(evidence, method)
    }
}

fn one_period(evidence: &Evidence, method: &Method) -> Study {
    let seen = Observations::gather(evidence, method);
    let verdicts = verdicts::gather(evidence, method);
    let impact = evidence
        .jobs
        .as_ref()
        .map(|jobs| Impact::of(&jobs.runs, &seen.errors, &verdicts, method));
    let rates = rates::by_name(&seen.errors, impact.as_ref(), &verdicts, method);
    let (xids, other_errors) = rates.into_iter().partition(ErrorRate::is_an_xid);
    let faults = errors::episodes(&seen.faults, |fault| Some(&fault.node));
    let mut reasons_to_drain = [&seen.faults[..], &seen.unready].concat();
    reasons_to_drain.sort_by_key(|fault| fault.at);

    Study {
        since: method.period.start,
        until: method.period.end,
        merge_window_seconds: method.merge_window.as_secs_f64(),
        failure_window_seconds: method.failure_window.as_secs_f64(),
        gpus: method.hardware.gpus(),
        gpu_hours: method.gpu_hours(),
        faults: faults.len(),
        mtbf_gpu_hours: Estimate::mean_time_between(faults.len(), method.gpu_hours()),
        xids,
        other_errors,
        memory: Memory::of(
            seen.errors.iter(),
            method.gpu_hours(),
            method.hardware.memory_gb(),
        ),
        models: rates::by_model(&seen.errors, &faults, method),
        verdicts: verdicts::VerdictTotals::of(&verdicts),
        downtime: Downtime::of(evidence, method),
        would_drain: WouldDrain::of(&reasons_to_drain),
        vendor: VendorCase::all(&seen.faults, evidence, method),
        lemons: Lemons::of(&seen, impact.as_ref()),
        at_risk: NodeAtRisk::all(&seen, method.period.end),
        previous: None,
        timeline: Timeline::of(faults.iter().map(|fault| fault.at), &method.period),
        jobs: impact.map(|impact| impact.totals),
        skipped: seen.skipped,
    }
}
