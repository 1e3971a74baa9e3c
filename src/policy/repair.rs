//! The steps of a repair: reset, else reboot, else a person.

use itertools::Itertools;

use super::holds;
use super::reason::REBOOT_ISSUED;
use super::reason::leading;
use crate::checks::CheckResults;
use crate::model::{
    BootId, DrainStatus, Evidence, Hold, NodeView, Record, Release, Remedy, RepairAttempt,
    RepairMethod, RepairStage, State, Symptom, Uptime,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RepairStep {
    Begin(RepairMethod),
    Verify(RepairMethod),
    AwaitReboot,
    /// There is no hold, or none that a reset or reboot would end.
    Nothing,
}

pub fn next_step(state: &State, boot: &BootId, view: Option<&NodeView>) -> RepairStep {
    match &state.repair {
        Some(attempt) if attempt.boot != *boot => return RepairStep::Verify(RepairMethod::Reboot),
        Some(attempt)
            if attempt.stage != RepairStage::Begun && attempt.method == RepairMethod::Reset =>
        {
            return RepairStep::Verify(RepairMethod::Reset);
        }
        _ if view.is_some_and(|view| view.rebooting) && !state.holds.is_empty() => {
            return RepairStep::AwaitReboot;
        }
        // An attempt that was interrupted, or whose reboot was cancelled, starts again.
        _ => {}
    }
    let method = leading(&state.holds).and_then(|hold| RepairMethod::curing(hold.drain.remedy));
    method.map_or(RepairStep::Nothing, RepairStep::Begin)
}

/// Whether Slurm has already rebooted the node under this very reason, and the node has forgotten it.
///
/// A node whose state does not outlive a reboot would otherwise find the same fault and reboot for ever.
pub fn has_forgotten_a_reboot(state: &State, boot: &BootId, view: &NodeView) -> bool {
    let outage = view.outage.as_ref();
    outage.is_some_and(|outage| outage.reason.contains(REBOOT_ISSUED))
        && state.repair.is_none()
        && state.past_holds.is_empty()
        && state.holds.iter().all(|hold| hold.raised.boot == *boot)
}

/// Saved before the GPUs are touched, so that a repair that dies half-way leaves the node held.
pub fn begin(state: &mut State, method: RepairMethod, boot: &BootId) -> Vec<Record> {
    if state.holds.is_empty() || state.pause.is_some() {
        state.repair = None;
        return Vec::new();
    }
    state.repair = Some(RepairAttempt {
        method,
        boot: boot.clone(),
        stage: RepairStage::Begun,
        at: Uptime::default(),
    });
    state
        .holds
        .iter_mut()
        .for_each(|hold| hold.under_repair = !hold.is_beside_repairs());
    // However lately it was changed, this is the MIG set-up that has to come back.
    state
        .gpus
        .iter_mut()
        .for_each(|gpu| gpu.settings.accept_changes());
    vec![Record::RepairBegan { method }]
}

/// Ends the attempt and leaves the remedies as they were, as for a repair that never reached the GPUs.
pub fn abandon(state: &mut State, method: RepairMethod, why: String) -> Vec<Record> {
    state.repair = None;
    state
        .holds
        .iter_mut()
        .for_each(|hold| hold.under_repair = false);
    vec![Record::RepairEnded {
        method,
        failure: Some(why),
    }]
}

pub fn reset_is_done(state: &mut State, now: Uptime) {
    state.fabric_manager.forget_restart();
    if let Some(attempt) = &mut state.repair {
        (attempt.stage, attempt.at) = (RepairStage::Done, now);
    }
}

pub fn test_begins(state: &mut State) {
    if let Some(attempt) = &mut state.repair {
        attempt.stage = RepairStage::Verifying;
    }
}

/// What a probe after the repair shows.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Cured,
    /// Links are still training, or the probe could not see. Ask again later.
    TooEarly,
    Persists(Vec<Symptom>),
}

pub fn progress(state: &State, results: &CheckResults, method: RepairMethod) -> Progress {
    let remedies = results
        .findings
        .iter()
        .filter_map(|finding| Some((&finding.symptom, finding.drain?)))
        // A lost MIG set-up, say, tells nothing of whether the rest will yet come up.
        .filter(|(symptom, drain)| {
            drain.remedy == Remedy::Wait || !symptom.is_beside_repairs(*drain)
        })
        .map(|(_, drain)| drain.remedy);
    let now = state.last_inspection.clone().unwrap_or_default();
    let has_waited = state.repair.as_ref().map(|attempt| attempt.age(&now));
    let is_waiting = remedies.max() == Some(Remedy::Wait) && has_waited < Some(holds::LONGEST_WAIT);
    if is_waiting || !results.saw_enough() {
        return Progress::TooEarly;
    }
    // Such a fault keeps its own hold. Another repair would not cure it.
    let holds = state.holds.iter().filter(|hold| !hold.is_beside_repairs());
    let uncured = holds.filter(|hold| !is_cured(hold, results, method));
    let faults: Vec<Symptom> = uncured.map(|hold| hold.symptom.clone()).collect();
    if faults.is_empty() {
        Progress::Cured
    } else {
        Progress::Persists(faults)
    }
}

fn is_cured(hold: &Hold, results: &CheckResults, method: RepairMethod) -> bool {
    let covered = match method {
        RepairMethod::Reset => Remedy::Reset,
        RepairMethod::Reboot => Remedy::Reboot,
    };
    match hold.drain.evidence {
        Evidence::Live => results.is_rid_of(&hold.symptom),
        Evidence::Event => hold.under_repair && hold.drain.remedy <= covered,
    }
}

/// Ends the repaired holds. One that was raised or renewed since the repair began stays.
pub fn succeed(state: &mut State, method: RepairMethod) -> Vec<Record> {
    let why = match method {
        RepairMethod::Reset => Release::Reset,
        RepairMethod::Reboot => Release::Rebooted,
    };
    state.repair = None;
    let mut records = vec![Record::RepairEnded {
        method,
        failure: None,
    }];
    records.extend(holds::release(state, |hold| {
        hold.under_repair.then_some(why)
    }));
    records
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// Nothing was cured, for this reason.
    NoCure(String),
    /// These faults are still there, or are back.
    Persists(Vec<Symptom>),
    /// The GPUs read well, yet fail a test under load. No later reading may overrule that.
    FailedVerification(String),
}

impl Failure {
    pub fn why(&self) -> String {
        match self {
            Self::NoCure(why) | Self::FailedVerification(why) => why.clone(),
            Self::Persists(faults) => faults.iter().map(Symptom::headline).join("; "),
        }
    }

    /// A fault that the repair did cure must not send its GPU to the vendor.
    fn concerns(&self, hold: &Hold) -> bool {
        let is_held = |fault: &Symptom| hold.symptom.is_the_same_fault(fault);
        match self {
            Self::Persists(faults) => faults.iter().any(is_held),
            Self::NoCure(_) | Self::FailedVerification(_) => !hold.is_beside_repairs(),
        }
    }
}

/// Makes the remedies graver. Each change is recorded, since a damaged state is rebuilt from the history.
pub fn fail(state: &mut State, method: RepairMethod, failure: Failure) -> Vec<Record> {
    let mut records = abandon(state, method, failure.why());
    let is_a_wait = |hold: &Hold| hold.drain.remedy == Remedy::Wait;
    let mut concerned = state.holds.iter().filter(|hold| failure.concerns(hold));
    // What may yet clear by itself must not stand in the way of the reboot that another fault now needs.
    let spares_waits = !concerned.all(is_a_wait);
    let gets_graver =
        |hold: &&mut Hold| failure.concerns(hold) && !(spares_waits && is_a_wait(hold));
    for hold in state.holds.iter_mut().filter(gets_graver) {
        // A resume from before cannot answer for the graver remedy.
        hold.status = DrainStatus::Unsent;
        hold.page_due = true;
        match (&failure, method) {
            (Failure::FailedVerification(_), _) => hold.needs_a_person("failed verification"),
            _ if is_a_wait(hold) => hold.drain.remedy = Remedy::Service,
            (_, RepairMethod::Reset) => hold.drain.remedy = hold.drain.remedy.max(Remedy::Reboot),
            (_, RepairMethod::Reboot) => hold.needs_a_person("a reboot did not help"),
        }
        records.push(Record::Held {
            hold: hold.clone(),
            dry_run: false,
            lines: Vec::new(),
        });
    }
    records
}
