//! Takes one inspection of the node into its state: holds, baselines, runs and the log's cursor.

use super::attribution::{self, GpuError};
use super::runs::Trigger;
use super::{baseline, holds, operator, runs, site_checks, verdicts, warnings};
use crate::checks::xid::{INCIDENT_WINDOW, Incident};
use crate::checks::{self, CheckResults, LogCoverage, NodeFacts};
use crate::model::{
    BootId, Doubt, KernelEvent, KernelLog, LogGap, Mode, Moment, Observation, Policy, Record,
    RecoveredGap, Remedy, Sequence, Snapshot, State, Uptime,
};

/// This bounds the state on a node whose journal never answers.
const MOST_UNREAD_GAPS: usize = 8;

/// What a hook would make of a snapshot, as far as that needs no controller.
pub struct Review {
    pub state: State,
    pub results: CheckResults,
    pub records: Vec<Record>,
}

pub fn review(snapshot: &Snapshot) -> Review {
    let Snapshot {
        node,
        observation,
        policy,
        state,
    } = snapshot;
    let mut state = state.clone();
    let (results, records) = take_in(&mut state, observation, policy, &Trigger::NoJob, node);
    Review {
        state,
        results,
        records,
    }
}

/// Hooks overlap, so `state` may already know more than `observation`. Whatever it has seen is left out.
pub fn take_in(
    state: &mut State,
    observation: &Observation,
    policy: &Policy,
    trigger: &Trigger,
    node: &str,
) -> (CheckResults, Vec<Record>) {
    let Observation {
        now,
        log,
        hardware,
        site_checks: reports,
    } = observation;
    let mut records = Vec::new();
    if !state.holds.is_empty() {
        state.our_drain.held_until = Some(now.wall);
    }
    state.was_out_for_repair = state.is_out_for_repair();
    let last_inspection = state.last_inspection.clone();
    if let Some(last) = last_inspection.filter(|last| last.boot != now.boot) {
        operator::end_pause_if_due(state, now.wall);
        let errors = take_in_events(
            state,
            &log.before_crash,
            &last,
            Remedy::Wait,
            policy,
            &mut records,
        );
        records.extend(runs::close_after_crash(state, &errors, &last));
        begin_boot(state, last.uptime, &now.boot);
    }
    move_clock(state, now);
    operator::end_pause_if_due(state, now.wall);
    for recovered in &log.recovered {
        take_in_late(state, recovered, now, policy, &mut records);
    }

    let hardware = hardware
        .as_ref()
        .filter(|hardware| hardware.probe.began >= state.last_probe);
    let (events, coverage) = unseen(log, state);
    let known = std::mem::take(&mut state.open_incident);
    let facts = NodeFacts {
        now,
        hardware,
        policy,
        state,
    };
    let incidents = checks::incidents(&known, events, facts);
    let mut results = checks::judge(facts, &coverage, &incidents);
    checks::site::judge(reports, policy, state, &mut results);
    let mut errors = logged_errors(&incidents, facts);
    for line in incidents.iter().flat_map(Incident::lines) {
        attribution::withdraw_echo(&mut state.runs, line);
    }
    let latest = incidents
        .last()
        .map_or_else(|| known.clone(), Incident::latest_lines);
    if latest
        .last()
        .is_some_and(|last| now.uptime.since(last.at) <= INCIDENT_WINDOW)
    {
        state.open_incident = latest;
    }

    let seen = holds::Inspection {
        now,
        hardware,
        policy,
        results: &results,
        events,
    };
    let graver = holds::update(state, &seen, &mut records);
    site_checks::remember(state, reports, &results);
    state.link_mask_failures = checks::link_mask_failures(events, state);
    let mode = state.mode(policy);
    let all = state.holds_in(mode);

    errors.extend(
        graver
            .iter()
            .filter_map(|hold| GpuError::probed(hold, &all, now)),
    );
    if let Some(hardware) = hardware {
        baseline::update(state, hardware, &results, now);
        site_checks::forget_removed(state, policy);
        state.node = Some(node.to_owned());
        state.blind = results.blind_spots().next().is_some();
    }

    warnings::update(state, &results, results.saw_the_driver(), now.wall);

    let is_silent = hardware.is_some_and(|hardware| hardware.host.xid_logging_disabled);
    let doubt = if coverage.unreadable.is_some() || is_silent {
        Some(Doubt::LogUnreadable)
    } else {
        (coverage.records_lost > 0).then_some(Doubt::LogGap)
    };
    records.extend(runs::update(state, trigger, &errors, doubt, now));
    if mode == Mode::Enforce {
        verdicts::queue(state, &records, node);
    }
    if let Trigger::JobStarts(job) = trigger {
        runs::inherit_faults(state, job.id, policy);
        state.slurm_conf = job.slurm_conf.clone().or(state.slurm_conf.take());
        if state.holds.is_empty() {
            // The node is taking jobs, so any "Prolog error" from here on is not ours.
            state.our_drain.failed_hooks.clear();
        }
    }
    move_cursor(state, log);
    (results, records)
}

/// For what the GPU test found, which comes with neither a probe nor the log.
pub fn take_in_test(
    state: &mut State,
    results: &CheckResults,
    now: &Moment,
    policy: &Policy,
) -> Vec<Record> {
    let seen = holds::Inspection {
        now,
        hardware: None,
        policy,
        results,
        events: &[],
    };
    let mut records = Vec::new();
    let graver = holds::update(state, &seen, &mut records);
    warnings::update(state, results, false, now.wall);
    let errors = graver
        .iter()
        .filter_map(|hold| GpuError::probed(hold, &graver, now));
    let errors: Vec<GpuError> = errors.collect();
    records.extend(runs::update(state, &Trigger::NoJob, &errors, None, now));
    records
}

/// For lines from the journal, which come with no probe. Milder faults than `least` raise no hold.
fn take_in_events(
    state: &mut State,
    events: &[KernelEvent],
    now: &Moment,
    least: Remedy,
    policy: &Policy,
    records: &mut Vec<Record>,
) -> Vec<GpuError> {
    let hardware = None;
    let facts = NodeFacts {
        now,
        hardware,
        policy,
        state,
    };
    let incidents = checks::incidents(&[], events, facts);
    let errors = logged_errors(&incidents, facts);
    let mut results = checks::judge(facts, &LogCoverage::default(), &incidents);
    results
        .findings
        .retain(|finding| finding.drain.is_none_or(|drain| drain.remedy >= least));
    let seen = holds::Inspection {
        now,
        hardware,
        policy,
        results: &results,
        events,
    };
    holds::update(state, &seen, records);
    errors
}

fn take_in_late(
    state: &mut State,
    recovered: &RecoveredGap,
    now: &Moment,
    policy: &Policy,
    records: &mut Vec<Record>,
) {
    let RecoveredGap { gap, events, rest } = recovered;
    // Another hook may have been quicker, or an administrator may have cleared the node.
    let Some(place) = state.unread_gaps.iter().position(|unread| unread == gap) else {
        return;
    };
    state.unread_gaps.splice(place..=place, rest.clone());
    if gap.boot == now.boot {
        let errors = take_in_events(state, events, now, Remedy::Wait, policy, records);
        state.link_mask_failures = checks::link_mask_failures(events, state);
        records.extend(runs::attribute_late(&mut state.runs, &errors));
    } else {
        // The reboot has cured anything milder.
        take_in_events(state, events, now, Remedy::Service, policy, records);
    }
}

/// The cursor passes a gap only together with the note that it is still to be read.
fn move_cursor(state: &mut State, log: &KernelLog) {
    let cursor = state.cursor.clone().unwrap_or_default();
    let is_new = |gap: &&LogGap| {
        gap.boot == cursor.boot && gap.stamps.end > cursor.last_stamp || cursor.boot != log.end.boot
    };
    let room = MOST_UNREAD_GAPS.saturating_sub(state.unread_gaps.len());
    if log.unreadable.is_none() && log.end.next >= first_unseen(log, state) {
        let new_gaps = log.unread_gaps.iter().filter(is_new).take(room);
        state.unread_gaps.extend(new_gaps.cloned());
        state.cursor = Some(log.end.clone());
    }
}

fn begin_boot(state: &mut State, last_uptime: Uptime, boot: &BootId) {
    state.time_in_earlier_boots = state.time_in_earlier_boots.plus(last_uptime.since_boot());
    state.last_inspection = None;
    state.last_probe = Uptime::default();
    state.link_mask_failures = 0;
    state.open_incident.clear();
    state.site_checks.clear();
    state.leftovers.retain(|left| left.boot == *boot);
    for gpu in &mut state.gpus {
        gpu.counts = Default::default();
    }
}

fn move_clock(state: &mut State, now: &Moment) {
    if state
        .last_inspection
        .as_ref()
        .is_none_or(|last| last.uptime <= now.uptime)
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
