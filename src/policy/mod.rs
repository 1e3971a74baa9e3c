//! Decides what a node remembers and does next. Pure: a dry run is this code with its result printed.

pub mod attribution;
mod baseline;
pub mod budget;
pub mod drain;
mod holds;
pub mod operator;
pub mod reason;
pub mod repair;
pub mod requeue;
pub mod runs;
#[cfg(test)]
mod tests;

use crate::checks::xid::Incident;
use crate::checks::{self, CheckResults, LogCoverage, NodeFacts};
use crate::model::{
    Doubt, GpuRequest, Hold, JobId, KernelEvent, KernelLog, Mode, Moment, Observation, Policy,
    Record, Run, Sequence, State, Uptime,
};
use crate::policy::attribution::GpuError;

/// Why the node is being looked at.
#[derive(Clone, Debug)]
pub enum Trigger {
    JobStarts(Job),
    JobEnds(Job),
    Look,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub restarts: u32,
    pub gpus: GpuRequest,
    pub wants_requeue: bool,
}

impl Trigger {
    pub fn job(&self) -> Option<&Job> {
        match self {
            Self::JobStarts(job) | Self::JobEnds(job) => Some(job),
            Self::Look => None,
        }
    }
}

/// What came of one look, besides the change to the state.
#[derive(Debug)]
pub struct Plan {
    pub mode: Mode,
    pub results: CheckResults,
    /// Faults that were not held before.
    pub new_holds: Vec<Hold>,
    pub records: Vec<Record>,
}

impl Plan {
    pub fn ended_run(&self, job: JobId) -> Option<&Run> {
        self.records.iter().rev().find_map(|record| match record {
            Record::RunEnded { run, .. } if run.job == job => Some(run),
            _ => None,
        })
    }
}

/// Takes one observation into the node's state.
///
/// Hooks overlap, so `state` may already know more than `observation`. Whatever it has seen is left out.
pub fn advance(
    state: &mut State,
    observation: &Observation,
    policy: &Policy,
    trigger: &Trigger,
    node: &str,
) -> Plan {
    let Observation { now, log, hardware } = observation;
    let mut records = Vec::new();
    let mut new_holds = Vec::new();
    if let Some(last_look) = state
        .last_inspection
        .clone()
        .filter(|look| look.boot != now.boot)
    {
        operator::end_pause_if_due(state, now.wall);
        new_holds = end_boot(state, &last_look, &log.before_crash, policy, &mut records);
        begin_boot(state, last_look.uptime);
    }
    move_clock(state, now);
    operator::end_pause_if_due(state, now.wall);

    let hardware = hardware
        .as_ref()
        .filter(|hardware| hardware.probe.began >= state.last_probe);
    let (events, coverage) = unseen(log, state);
    let facts = NodeFacts {
        now,
        hardware,
        policy,
        state,
    };
    let incidents = checks::incidents(events, facts);
    let results = checks::judge(facts, &coverage, &incidents);
    let mut errors = logged_errors(&incidents, facts);

    let mode = state.mode(policy);
    let look = holds::Look {
        now,
        hardware,
        policy,
        results: &results,
        events,
    };
    new_holds.extend(holds::update(state, &look, mode, &mut records));
    new_holds.retain(|new| !has_ended(new, &records));
    errors.extend(
        new_holds
            .iter()
            .filter_map(|hold| GpuError::probed(hold, &state.holds_in(mode), now)),
    );
    if let Some(hardware) = hardware {
        baseline::update(state, hardware, &results, now);
        state.blind = results.blind_spots().next().is_some();
    }
    if matches!(trigger, Trigger::JobStarts(_)) && state.holds.is_empty() {
        // The node is taking jobs, so any "Prolog error" from here on is not ours.
        state.our_drain.failed_hooks.clear();
    }

    let is_silent = hardware.is_some_and(|hardware| hardware.host.xid_logging_disabled);
    let doubt = match coverage {
        LogCoverage { unreadable, .. } if unreadable.is_some() || is_silent => {
            Some(Doubt::LogUnreadable)
        }
        LogCoverage { records_lost, .. } => (records_lost > 0).then_some(Doubt::LogGap),
    };
    records.extend(runs::update(state, trigger, &errors, doubt, now));
    if mode == Mode::Enforce {
        runs::queue_comments(state, &records, node);
    }
    if let Trigger::JobStarts(job) = trigger {
        runs::inherit_faults(state, job.id, mode);
    }
    if log.unreadable.is_none() && log.end.next >= first_unseen(log, state) {
        state.cursor = Some(log.end.clone());
    }
    Plan {
        mode,
        results,
        new_holds,
        records,
    }
}

/// Takes in what the last boot logged after the last look at it. Returns the holds that this raises.
fn end_boot(
    state: &mut State,
    last_look: &Moment,
    events: &[KernelEvent],
    policy: &Policy,
    records: &mut Vec<Record>,
) -> Vec<Hold> {
    let facts = NodeFacts {
        now: last_look,
        hardware: None,
        policy,
        state,
    };
    let incidents = checks::incidents(events, facts);
    let errors = logged_errors(&incidents, facts);
    let look = holds::Look {
        now: last_look,
        hardware: None,
        policy,
        results: &checks::judge(facts, &LogCoverage::default(), &incidents),
        events,
    };
    let new_holds = holds::update(state, &look, state.mode(policy), records);
    records.extend(runs::close_after_crash(state, &errors, last_look));
    new_holds
}

/// Most faults from before a crash end with that very reboot, and nobody need be paged for them.
fn has_ended(new: &Hold, records: &[Record]) -> bool {
    let ends_it = |record: &Record| matches!(record, Record::Released { hold, .. } if hold == new);
    records.iter().any(ends_it)
}

fn begin_boot(state: &mut State, last_uptime: Uptime) {
    state.time_in_earlier_boots = state.time_in_earlier_boots.plus(last_uptime.since_boot());
    state.last_inspection = None;
    state.last_probe = Uptime::default();
    for gpu in &mut state.gpus {
        gpu.counts = Default::default();
    }
}

fn move_clock(state: &mut State, now: &Moment) {
    if state
        .last_inspection
        .as_ref()
        .is_none_or(|look| look.uptime <= now.uptime)
    {
        state.last_inspection = Some(now.clone());
    }
}

fn first_unseen(log: &KernelLog, state: &State) -> Sequence {
    let cursor = state
        .cursor
        .as_ref()
        .filter(|cursor| cursor.boot == log.end.boot);
    cursor.map(|cursor| cursor.next).unwrap_or_default()
}

fn unseen<'a>(log: &'a KernelLog, state: &State) -> (&'a [KernelEvent], LogCoverage<'a>) {
    let first = first_unseen(log, state);
    let seen = log.events.partition_point(|event| event.sequence < first);
    let records_lost = log
        .gaps
        .iter()
        .map(|gap| gap.end.0.saturating_sub(gap.start.max(first).0))
        .sum();
    (
        &log.events[seen..],
        LogCoverage {
            unreadable: log.unreadable.as_deref(),
            records_lost,
        },
    )
}

fn logged_errors(incidents: &[Incident], facts: NodeFacts) -> Vec<GpuError> {
    let lines = incidents.iter().flat_map(Incident::lines);
    lines
        .filter_map(|line| GpuError::logged(line, facts))
        .collect()
}
