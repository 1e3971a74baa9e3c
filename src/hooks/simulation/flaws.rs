//! Rules to break on purpose, to show that the model notices.
//!
//! The planner has no switches. A flaw undoes one rule from outside, by distorting what the planner
//! is given or what it leaves behind.

use super::climate::Climate;
use super::events::Event::{self, *};
use super::life::Life;
use super::machine::Kind::{self, *};
use super::machine::Sight;
use super::referee::Promise::{self, *};
use super::world::World;
use crate::model::{Certainty, Class, ControllerStart, Evidence, NodeView, Remedy, Uptime};
use crate::policy::reason::PREFIX;

const MOST_LIVES: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    HoldsAreNotKept,
    ARebootEndsAServiceHold,
    AStaleProbeCounts,
    TheCursorRunsAhead,
    ApplicationErrorsDrain,
    TheBudgetSparesCertainFaults,
    ALostDrainPassesForAResume,
    ARestartDuringTheQuestionIsMissed,
    AnOldAnswerCoversANewHold,
    HooksDoNotTakeTurns,
    ThePrefixProvesOwnership,
    AnyPrologErrorIsOurs,
    AnExit1IsNotRecorded,
    TheClaimEndsWithTheResume,
    ARepairIsTakenOnTrust,
    ARepairIgnoresJobs,
}

impl World {
    pub fn flaw_before_a_look(&mut self, sight: &Sight) {
        let (state, boot) = (&mut self.disk, &sight.observation.now.boot);
        match self.flaw {
            Some(Flaw::HoldsAreNotKept) => state.holds.clear(),
            Some(Flaw::ARebootEndsAServiceHold) => state.holds.retain(|hold| {
                let is_logged = hold.drain.evidence == Evidence::Event;
                !is_logged || hold.drain.remedy != Remedy::Service || hold.raised.boot == *boot
            }),
            Some(Flaw::TheCursorRunsAhead) if sight.probe_end().is_none() => {
                state.cursor = Some(sight.observation.log.end.clone());
            }
            Some(Flaw::AStaleProbeCounts) => state.last_probe = Uptime::default(),
            Some(Flaw::ApplicationErrorsDrain) => {
                self.policy.classes.insert(31, Class::Reset);
            }
            _ => {}
        }
    }

    pub fn flaw_after_a_look(&mut self) {
        if self.has_flaw(Flaw::TheBudgetSparesCertainFaults) {
            for hold in &mut self.disk.holds {
                hold.drain.certainty = Certainty::Inferred;
            }
        }
    }

    pub fn flaw_before_reconciling(&mut self, view: &mut NodeView, serial_before: &mut u64) {
        let shown = view.outage.as_ref().map(|outage| outage.reason.clone());
        let reasons = &mut self.disk.our_drain.reasons;
        match self.flaw {
            Some(Flaw::ALostDrainPassesForAResume) => view.controller = ControllerStart("0".into()),
            Some(Flaw::AnOldAnswerCoversANewHold) => *serial_before = u64::MAX,
            Some(Flaw::ThePrefixProvesOwnership) => {
                reasons.extend(shown.filter(|shown| shown.starts_with(PREFIX)));
            }
            Some(Flaw::AnyPrologErrorIsOurs) => {
                reasons.extend(shown.filter(|shown| shown == "Prolog error"));
            }
            _ => {}
        }
    }

    pub fn flaw_after_reconciling(&mut self, view: &NodeView) {
        let is_back = self.disk.holds.is_empty() && view.outage.is_none();
        if is_back && self.has_flaw(Flaw::TheClaimEndsWithTheResume) {
            self.disk.our_drain = Default::default();
        }
    }
}

/// Passes once some life breaks the promise with the flaw, and keeps them all without it.
#[track_caller]
fn assert_breaks(flaw: Flaw, promise: Promise, fault: Kind, troubles: &[Event]) {
    let climate = Climate::of(&[fault], troubles);
    let broken = |seed, flaw| {
        let life = Life::live(seed, &climate, flaw, false);
        life.world().referee.broken.take()
    };
    let seed = (0..MOST_LIVES)
        .find(|seed| broken(*seed, Some(flaw)).is_some_and(|(broken, _)| broken == promise))
        .unwrap_or_else(|| panic!("{flaw:?} never broke {promise:?}"));
    println!("{flaw:?} breaks {promise:?} in life {seed}");
    assert_eq!(broken(seed, None), None);
}

#[test]
fn holds_must_be_kept() {
    let flaw = Flaw::HoldsAreNotKept;
    assert_breaks(flaw, NoJobStartsOnAFault, Xid119, &[AdministratorResumes]);
}

#[test]
fn a_service_hold_must_outlast_a_reboot() {
    let flaw = Flaw::ARebootEndsAServiceHold;
    assert_breaks(flaw, NoFaultyNodeIsResumed, Xid64, &[PowerCut]);
}

#[test]
fn a_stale_probe_must_not_count() {
    let flaw = Flaw::AStaleProbeCounts;
    assert_breaks(
        flaw,
        NoJobStartsOnAFault,
        DeadLink,
        &[
            HealthCheck,
            GpuFails,
            SightIsLost,
            AdministratorResumes,
            Clear,
        ],
    );
}

#[test]
fn the_cursor_must_not_pass_a_fault_that_is_not_held() {
    let flaw = Flaw::TheCursorRunsAhead;
    assert_breaks(flaw, NoJobStartsOnAFault, Xid119, &[StepEnds, Clear]);
}

#[test]
fn application_errors_must_not_drain() {
    let flaw = Flaw::ApplicationErrorsDrain;
    assert_breaks(flaw, NoHealthyNodeIsDrained, DeadLink, &[ApplicationFails]);
}

#[test]
fn certain_faults_must_ignore_the_budget() {
    let flaw = Flaw::TheBudgetSparesCertainFaults;
    assert_breaks(flaw, NoJobStartsOnAFault, PendingRemap, &[OtherNodesChange]);
}

#[test]
fn a_lost_drain_must_not_pass_for_a_resume() {
    let flaw = Flaw::ALostDrainPassesForAResume;
    assert_breaks(flaw, NoJobStartsOnAFault, Xid119, &[ControllerRestarts]);
}

#[test]
fn an_answer_must_come_from_one_controller() {
    let flaw = Flaw::ARestartDuringTheQuestionIsMissed;
    assert_breaks(flaw, NoJobStartsOnAFault, Xid119, &[ControllerRestarts]);
}

#[test]
fn an_old_answer_must_not_cover_a_new_hold() {
    let flaw = Flaw::AnOldAnswerCoversANewHold;
    assert_breaks(
        flaw,
        NoJobStartsOnAFault,
        Xid119,
        &[
            AdministratorResumes,
            AdministratorResumes,
            GpuFails,
            HealthCheck,
        ],
    );
}

#[test]
fn hooks_must_take_turns() {
    let flaw = Flaw::HooksDoNotTakeTurns;
    assert_breaks(flaw, NoJobStartsOnAFault, Xid119, &[HealthCheck]);
}

#[test]
fn the_prefix_must_not_prove_ownership() {
    let flaw = Flaw::ThePrefixProvesOwnership;
    assert_breaks(
        flaw,
        NoForeignReasonIsTouched,
        DeadLink,
        &[AdministratorDrains],
    );
}

#[test]
fn a_prolog_error_must_match_our_own_exit() {
    let flaw = Flaw::AnyPrologErrorIsOurs;
    assert_breaks(flaw, NoForeignReasonIsTouched, DeadLink, &[SitePrologFails]);
}

#[test]
fn an_exit_1_must_be_recorded() {
    let flaw = Flaw::AnExit1IsNotRecorded;
    assert_breaks(flaw, ARepairedNodeReturns, DeadLink, &[ControllerCrashes]);
}

#[test]
fn the_claim_must_outlast_the_resume() {
    let flaw = Flaw::TheClaimEndsWithTheResume;
    assert_breaks(
        flaw,
        ARepairedNodeReturns,
        DeadLink,
        &[LinkComesBack, ControllerRestarts],
    );
}

#[test]
fn a_repair_must_be_verified() {
    let flaw = Flaw::ARepairIsTakenOnTrust;
    assert_breaks(flaw, NoFaultyNodeIsResumed, PendingRemap, &[]);
}

#[test]
fn a_repair_must_wait_for_jobs() {
    let flaw = Flaw::ARepairIgnoresJobs;
    assert_breaks(flaw, NoGpuIsResetUnderAJob, PendingRemap, &[HealthCheck]);
}
