//! Turns findings into holds, and ends the holds that the evidence no longer supports.

use std::time::Duration;

use itertools::Itertools;

use crate::checks::CheckResults;
use crate::checks::xid::INCIDENT_WINDOW;
use crate::model::{
    Drain, DrainStatus, Evidence, Finding, GpuId, Hardware, Hold, KernelEvent, Mode, Moment,
    PastHold, Policy, Record, Release, Remedy, Signal, State, Symptom,
};

/// Whatever has not cleared by itself in this much uptime will not.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const WEEK: Duration = Duration::from_secs(7 * DAY.as_secs());
/// A fault that has ended this often, and is back, needs a person.
const RETURNS_ALLOWED: usize = 2;
const MOST_LINES_KEPT: usize = 20;

pub struct Inspection<'a> {
    pub now: &'a Moment,
    pub hardware: Option<&'a Hardware>,
    pub policy: &'a Policy,
    pub results: &'a CheckResults,
    pub events: &'a [KernelEvent],
}

/// Returns the holds that are new, or graver than they were.
pub fn update(state: &mut State, seen: &Inspection, records: &mut Vec<Record>) -> Vec<Hold> {
    let (now, mode) = (state.running_time(), state.mode(seen.policy));
    state.past_holds.retain(|past| now.since(past.at) <= WEEK);

    records.extend(release(state, |hold| release_for(hold, seen)));
    let dry_run_ended = (mode == Mode::Enforce).then_some(Release::DryRunEnded);
    records.extend(release_dry_run(state, |hold| {
        release_for(hold, seen).or(dry_run_ended)
    }));

    let (before, last_serial) = (state.holds_in(mode), state.last_serial);
    for Finding { symptom, drain } in &seen.results.findings {
        if let Some(drain) = drain {
            raise(state, mode, symptom, *drain, seen.now);
        }
    }
    for (symptom, drain) in overdue_waits(state, seen) {
        raise(state, mode, &symptom, drain, seen.now);
    }

    // One record for each hold, however long the backlog of incidents behind it.
    let mut renewed = state.holds_in(mode);
    renewed.retain(|hold| hold.serial > last_serial);
    records.extend(renewed.iter().map(|hold| {
        Record::Held {
            hold: hold.clone(),
            dry_run: mode == Mode::DryRun,
            lines: hold
                .symptom
                .logged
                .map(|_| quote(seen.events))
                .unwrap_or_default(),
        }
    }));
    records.extend(fresh_warnings(state, seen));

    let is_as_grave = |old: &Hold, new: &Hold| {
        old.symptom.is_the_same_fault(&new.symptom) && old.drain == new.drain
    };
    renewed.retain(|new| !before.iter().any(|old| is_as_grave(old, new)));
    renewed
}

/// These need a person, though a good reading still ends them. A reboot would only start the wait again.
fn overdue_waits(state: &State, seen: &Inspection) -> Vec<(Symptom, Drain)> {
    let has_waited = |hold: &Hold| match hold.raised.boot == seen.now.boot {
        true => seen.now.uptime.since(hold.raised.uptime),
        false => seen.now.uptime.since_boot(),
    };
    let is_overdue =
        |hold: &&Hold| hold.drain.remedy == Remedy::Wait && has_waited(hold) >= LONGEST_WAIT;
    let for_service = |hold: &Hold| {
        let remedy = Remedy::Service;
        (
            hold.symptom.clone(),
            Drain {
                remedy,
                ..hold.drain
            },
        )
    };
    let holds = state.holds_in(state.mode(seen.policy));
    // Its fault may be what keeps the others from clearing, and a call for service would block its repair.
    let needs_repair = |hold: &Hold| matches!(hold.drain.remedy, Remedy::Reset | Remedy::Reboot);
    // A repair that is under way has its own limit.
    if !seen.results.saw_the_driver() || state.repair.is_some() || holds.iter().any(needs_repair) {
        return Vec::new();
    }
    holds.iter().filter(is_overdue).map(for_service).collect()
}

/// Ends the holds for which `why` has a reason.
pub fn release(state: &mut State, why: impl Fn(&Hold) -> Option<Release>) -> Vec<Record> {
    let ended = take_ended(&mut state.holds, why);
    let (at, occasion) = (state.running_time(), state.last_serial);
    for (hold, _) in &ended {
        if hold.symptom.logged.is_some() {
            // What is logged from here on is no echo of it.
            state.open_incident.clear();
        }
        // Waiting for links after each planned reboot is no sign of a bad GPU, and nor is a storm.
        let is_no_sign = hold.drain.remedy == Remedy::Wait || hold.status == DrainStatus::Withheld;
        if !is_no_sign && !hold.is_beside_repairs() {
            let Symptom { signal, gpu, .. } = hold.symptom.clone();
            state.past_holds.push(PastHold {
                check: signal.check(),
                gpu,
                at,
                occasion,
                repaired: hold.under_repair,
            });
        }
    }
    if state.holds.is_empty() {
        state.repair = None;
    }
    released(ended, Mode::Enforce)
}

pub fn release_dry_run(state: &mut State, why: impl Fn(&Hold) -> Option<Release>) -> Vec<Record> {
    released(take_ended(&mut state.dry_run_holds, why), Mode::DryRun)
}

fn released(ended: Vec<(Hold, Release)>, mode: Mode) -> Vec<Record> {
    let dry_run = mode == Mode::DryRun;
    let record = |(hold, why)| Record::Released { hold, dry_run, why };
    ended.into_iter().map(record).collect()
}

fn take_ended(
    holds: &mut Vec<Hold>,
    why: impl Fn(&Hold) -> Option<Release>,
) -> Vec<(Hold, Release)> {
    let mut ended = Vec::new();
    for hold in std::mem::take(holds) {
        match why(&hold) {
            Some(why) => ended.push((hold, why)),
            None => holds.push(hold),
        }
    }
    ended
}

fn release_for(hold: &Hold, seen: &Inspection) -> Option<Release> {
    let Symptom { signal, gpu, .. } = &hold.symptom;
    if seen.policy.disabled.contains(&signal.check()) && !hold.is_a_stand_in() {
        return Some(Release::CheckDisabled);
    }
    // Only a hook that probes is sure to have read the configuration as it is now.
    let is_removed = |name| seen.hardware.is_some() && !seen.policy.site_checks.contains(name);
    if hold.symptom.site_check.as_ref().is_some_and(is_removed) {
        return Some(Release::CheckDisabled);
    }
    if gpu.as_ref().is_some_and(|gpu| is_replaced(gpu, seen)) {
        return Some(Release::Replaced);
    }
    match hold.drain.evidence {
        _ if hold.under_repair => None,
        Evidence::Live => seen
            .results
            .is_rid_of(&hold.symptom)
            .then_some(Release::GoodReading),
        Evidence::Event if hold.drain.remedy == Remedy::Service => None,
        Evidence::Event => (hold.raised.boot != seen.now.boot).then_some(Release::Rebooted),
    }
}

fn is_replaced(held: &GpuId, seen: &Inspection) -> bool {
    let Some(Hardware { probe, .. }) = seen.hardware else {
        return false;
    };
    let present = || probe.gpus.iter().map(|gpu| &gpu.id);
    if held.uuid.is_none() || present().any(|id| id.is(held)) {
        return false;
    }
    let slot_is_taken = present().any(|id| id.pci == held.pci && id.uuid.is_some());
    // A virtual machine that moves to another host has new addresses as well as new GPUs.
    let all_are_new = !probe.gpus.is_empty()
        && probe.hidden.is_empty()
        && present().all(|id| id.uuid.is_some())
        && seen.results.is_fit(Signal::Presence, None);
    slot_is_taken || all_are_new
}

fn raise(state: &mut State, mode: Mode, symptom: &Symptom, drain: Drain, now: &Moment) {
    let mut fresh = Hold {
        serial: state.last_serial + 1,
        symptom: symptom.clone(),
        drain,
        raised: now.clone(),
        status: DrainStatus::Unsent,
        under_repair: false,
        // Links that train after a repair are nobody's business.
        page_due: mode == Mode::Enforce && (drain.remedy != Remedy::Wait || state.repair.is_none()),
    };
    let recurrence = recurrence(state, symptom)
        .filter(|_| drain.remedy != Remedy::Wait && !symptom.signal.check().is_about_readiness());
    let holds = match mode {
        Mode::Enforce => &mut state.holds,
        Mode::DryRun => &mut state.dry_run_holds,
    };
    let is_held =
        |hold: &&mut Hold| hold.symptom.is_the_same_fault(symptom) && !hold.is_a_stand_in();
    if let Some(hold) = holds.iter_mut().find(is_held) {
        merge(hold, fresh);
        state.last_serial = state.last_serial.max(hold.serial);
        return;
    }
    if let Some(recurrence) = recurrence {
        fresh.needs_a_person(recurrence);
    }
    state.last_serial = fresh.serial;
    holds.push(fresh);
}

fn recurrence(state: &State, symptom: &Symptom) -> Option<&'static str> {
    let is_the_same_fault = |past: &&PastHold| {
        past.check == symptom.signal.check()
            && GpuId::same_subject(past.gpu.as_ref(), symptom.gpu.as_ref())
    };
    // One incident can raise several holds of one check, which then end together.
    let past_holds = || {
        state
            .past_holds
            .iter()
            .filter(is_the_same_fault)
            .unique_by(|past| past.occasion)
    };
    let is_from_today = |past: &&PastHold| state.running_time().since(past.at) <= DAY;

    if past_holds().filter(|past| past.repaired).count() >= RETURNS_ALLOWED {
        Some("back after two repairs")
    } else {
        (past_holds().filter(is_from_today).count() >= RETURNS_ALLOWED)
            .then_some("third time in a day")
    }
}

fn merge(hold: &mut Hold, fresh: Hold) {
    let needs_more = fresh.drain.remedy > hold.drain.remedy;
    let is_graver = needs_more || fresh.drain.certainty > hold.drain.certainty;
    let now_kills_jobs = fresh.drain.kills_jobs && !hold.drain.kills_jobs;
    let is_new_incident = fresh.drain.evidence == Evidence::Event && !continues(hold, &fresh);

    hold.drain.remedy = hold.drain.remedy.max(fresh.drain.remedy);
    hold.drain.certainty = hold.drain.certainty.max(fresh.drain.certainty);
    hold.drain.kills_jobs |= fresh.drain.kills_jobs;
    if hold.drain.evidence == Evidence::Live
        || needs_more
        || fresh.symptom.rank() > hold.symptom.rank()
    {
        hold.symptom = fresh.symptom;
    } else if let (Some(held), Some(again)) = (&mut hold.symptom.logged, fresh.symptom.logged) {
        held.last = again.last;
    }
    if !is_graver && !now_kills_jobs && !is_new_incident {
        return;
    }

    // Neither a resume nor a repair that came before this evidence can answer for it.
    hold.serial = fresh.serial;
    hold.status = DrainStatus::Unsent;
    hold.page_due |= is_graver && fresh.page_due;
    hold.under_repair = false;
    if hold.raised.boot != fresh.raised.boot {
        hold.raised = fresh.raised;
    }
}

/// Whether these are just the last lines of the incident that raised the hold.
fn continues(hold: &Hold, fresh: &Hold) -> bool {
    let spans = hold.symptom.logged.zip(fresh.symptom.logged);
    let follows_closely =
        spans.is_some_and(|(held, new)| new.last.since(held.last) <= INCIDENT_WINDOW);
    follows_closely && hold.raised.boot == fresh.raised.boot && !hold.under_repair
}

fn quote(events: &[KernelEvent]) -> Vec<String> {
    let distinct = events
        .iter()
        .rev()
        .unique_by(|event| (event.message.name, event.message.pci));
    let latest: Vec<&KernelEvent> = distinct.take(MOST_LINES_KEPT).collect();
    latest.iter().rev().map(ToString::to_string).collect()
}

/// A standing warning is recorded when it appears, not at every job.
fn fresh_warnings(state: &mut State, seen: &Inspection) -> Vec<Record> {
    let warnings = seen
        .results
        .findings
        .iter()
        .filter(|finding| finding.drain.is_none());
    let warnings: Vec<&Symptom> = warnings.map(|finding| &finding.symptom).collect();
    let is_fresh = |symptom: &&&Symptom| symptom.logged.is_some() || !state.has_warned_of(symptom);
    let distinct = warnings
        .iter()
        .filter(is_fresh)
        .unique_by(|symptom| symptom.headline());
    let records = distinct
        .map(|symptom| Record::Warned {
            symptom: (*symptom).clone(),
        })
        .collect();

    if seen.hardware.is_some() {
        // Not every hook runs every site check, so those are remembered by name.
        let is_probed = |it: &&&Symptom| it.logged.is_none() && it.site_check.is_none();
        state.warned = warnings
            .iter()
            .filter(is_probed)
            .map(|symptom| (symptom.signal, symptom.gpu.clone()))
            .collect();
    }
    records
}
