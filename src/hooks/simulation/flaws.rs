//! Rules to break on purpose, to show that the model notices.
//!
//! The core has no switches. A flaw undoes one rule from outside, by distorting what the core
//! is given or what it leaves behind.

use super::climate::{Climate, STEPS_DIE};
use super::events::Event::{self, *};
use super::executor::Simulated;
use super::life::{Life, Program};
use super::machine::Kind::{self, *};
use super::referee::Promise::{self, *};
use crate::model::{
    Certainty, Class, ControllerStart, DrainStatus, Evidence, Remedy, State, Uptime,
};
use crate::policy::reason::PREFIX;
use crate::policy::{self, Answer};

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
    ErrandsShareADeadline,
    AGraverHoldPagesNobody,
    AFailedCommentIsDropped,
    TheHigherGenerationAlwaysWins,
    AnOldFaultStopsANewStep,
    TheWatcherSetsNoAlarm,
    ANoticeIsForgotten,
}

impl Simulated<'_> {
    pub fn flaw_before_reading(&mut self) {
        if self.world.has_flaw(Flaw::TheHigherGenerationAlwaysWins) {
            let disk = &mut self.world.disk;
            for copy in disk.home.saved.iter_mut().chain(&mut disk.fallback.saved) {
                std::rc::Rc::make_mut(copy).begun = None;
            }
        }
    }

    pub fn flaw_before_deciding(&mut self, event: &policy::Event, state: &mut State) {
        let (Some(flaw), policy::Event::Answer(answer)) = (self.world.flaw, event) else {
            return;
        };
        match (flaw, answer) {
            (Flaw::HoldsAreNotKept, Answer::Observation(_)) => state.holds.clear(),
            (Flaw::ARebootEndsAServiceHold, Answer::Observation(Ok(seen))) => {
                state.holds.retain(|hold| {
                    let is_logged = hold.drain.evidence == Evidence::Event;
                    !is_logged
                        || hold.drain.remedy != Remedy::Service
                        || hold.raised.boot == seen.now.boot
                })
            }
            (Flaw::TheCursorRunsAhead, Answer::Observation(Ok(seen)))
                if seen.hardware.is_none() =>
            {
                state.cursor = Some(seen.log.end.clone());
            }
            (Flaw::AStaleProbeCounts, _) => state.last_probe = Uptime::default(),
            (Flaw::ApplicationErrorsDrain, _) => {
                self.world.config.xid.class.insert(31, Class::Reset);
            }
            (
                Flaw::ThePrefixProvesOwnership | Flaw::AnyPrologErrorIsOurs,
                Answer::Node(Ok(view)),
            ) => {
                let opening = if flaw == Flaw::AnyPrologErrorIsOurs {
                    "Prolog error"
                } else {
                    PREFIX
                };
                let shown = view.outage.clone().map(|outage| outage.reason);
                state
                    .our_drain
                    .reasons
                    .extend(shown.filter(|shown| shown.starts_with(opening)));
            }
            _ => {}
        }
    }

    pub fn flaw_after_deciding(&self, event: &policy::Event, before: &State, state: &mut State) {
        let holds = state.holds.iter_mut();
        match (self.world.flaw, event) {
            (Some(Flaw::TheBudgetSparesCertainFaults), _) => {
                holds.for_each(|hold| hold.drain.certainty = Certainty::Inferred);
            }
            (
                Some(Flaw::AnOldAnswerCoversANewHold),
                policy::Event::Answer(Answer::ControllerStart(Ok(start))),
            ) => {
                let shown = DrainStatus::Shown(start.clone());
                if before.has_a_drain(&shown) {
                    holds.for_each(|hold| hold.status = shown.clone());
                }
            }
            (Some(Flaw::AGraverHoldPagesNobody), _) => {
                for hold in holds {
                    let mut earlier = before.holds.iter();
                    let earlier =
                        earlier.find(|earlier| earlier.symptom.is_the_same_fault(&hold.symptom));
                    hold.page_due &= earlier.is_none_or(|earlier| earlier.page_due);
                }
            }
            (Some(Flaw::AnOldFaultStopsANewStep), _) => {
                let steps = state
                    .runs
                    .iter_mut()
                    .flat_map(|run| &mut run.rescue.stoppable);
                steps.for_each(|step| step.since = Uptime::default());
            }
            (Some(Flaw::AnExit1IsNotRecorded), _) => state.our_drain.failed_hooks.clear(),
            (Some(Flaw::TheClaimEndsWithTheResume), _) if state.our_drain.lifted.is_some() => {
                state.our_drain = Default::default();
            }
            (Some(Flaw::ANoticeIsForgotten), _) => state.published.fields.clear(),
            (Some(Flaw::AFailedCommentIsDropped), _) => {
                state.comments_due.retain(|due| due.attempts == 0)
            }
            _ => {}
        }
    }

    pub fn flawed_start(&mut self) -> ControllerStart {
        let start = self.world.controller.start();
        match self.world.flaw {
            Some(Flaw::ALostDrainPassesForAResume) => ControllerStart("0".into()),
            // It is asked only before the question about the node.
            Some(Flaw::ARestartDuringTheQuestionIsMissed) => match self.shadow.first_start.take() {
                Some(before) => before,
                None => self.shadow.first_start.insert(start).clone(),
            },
            _ => start,
        }
    }

    pub fn flawed_deadline(&mut self, deadline: Uptime) -> Uptime {
        let first = *self.shadow.first_deadline.get_or_insert(deadline);
        if self.world.has_flaw(Flaw::ErrandsShareADeadline) {
            first
        } else {
            deadline
        }
    }

    pub fn is_taken_on_trust(&self, state: &State) -> bool {
        let is_verifying = matches!(self.program, Program::Repair(_)) && state.repair.is_some();
        is_verifying && self.world.has_flaw(Flaw::ARepairIsTakenOnTrust)
    }
}

/// Passes once some life breaks the promise with the flaw, and keeps them all without it.
#[track_caller]
fn assert_breaks(flaw: Flaw, promise: Promise, faults: &[Kind], troubles: &[Event]) {
    let climate = Climate::of(faults, troubles);
    let broken = |seed, flaw| Life::live(seed, &climate, flaw, false).world.referee.broken;
    let seed = (0..MOST_LIVES)
        .find(|seed| broken(*seed, Some(flaw)).is_some_and(|(broken, _)| broken == promise))
        .unwrap_or_else(|| panic!("{flaw:?} never broke {promise:?}"));
    println!("{flaw:?} breaks {promise:?} in life {seed}");
    assert_eq!(broken(seed, None), None);
}

#[test]
fn holds_must_be_kept() {
    let flaw = Flaw::HoldsAreNotKept;
    assert_breaks(
        flaw,
        NoJobStartsOnAFault,
        &[Xid119],
        &[AdministratorResumes],
    );
}

#[test]
fn a_service_hold_must_outlast_a_reboot() {
    let flaw = Flaw::ARebootEndsAServiceHold;
    assert_breaks(flaw, NoFaultyNodeIsResumed, &[Xid64], &[PowerCut]);
}

#[test]
fn a_stale_probe_must_not_count() {
    let flaw = Flaw::AStaleProbeCounts;
    assert_breaks(
        flaw,
        NoFaultyNodeIsResumed,
        &[DeadLink],
        &[HealthCheck, HealthCheck, GpuFails, LinkComesBack, Clear],
    );
}

#[test]
fn the_cursor_must_not_pass_a_fault_that_is_not_held() {
    let flaw = Flaw::TheCursorRunsAhead;
    assert_breaks(flaw, NoJobStartsOnAFault, &[Xid119], &[StepEnds, Clear]);
}

#[test]
fn application_errors_must_not_drain() {
    let flaw = Flaw::ApplicationErrorsDrain;
    assert_breaks(
        flaw,
        NoHealthyNodeIsDrained,
        &[DeadLink],
        &[ApplicationFails],
    );
}

#[test]
fn certain_faults_must_ignore_the_budget() {
    let flaw = Flaw::TheBudgetSparesCertainFaults;
    assert_breaks(
        flaw,
        NoJobStartsOnAFault,
        &[PendingRemap],
        &[OtherNodesChange],
    );
}

#[test]
fn a_lost_drain_must_not_pass_for_a_resume() {
    let flaw = Flaw::ALostDrainPassesForAResume;
    assert_breaks(flaw, NoJobStartsOnAFault, &[Xid119], &[ControllerRestarts]);
}

#[test]
fn an_answer_must_come_from_one_controller() {
    let flaw = Flaw::ARestartDuringTheQuestionIsMissed;
    assert_breaks(flaw, NoJobStartsOnAFault, &[Xid119], &[ControllerRestarts]);
}

#[test]
fn an_old_answer_must_not_cover_a_new_hold() {
    let flaw = Flaw::AnOldAnswerCoversANewHold;
    assert_breaks(
        flaw,
        NoJobStartsOnAFault,
        &[Xid119],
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
    assert_breaks(flaw, NoJobStartsOnAFault, &[Xid119], &[HealthCheck]);
}

#[test]
fn the_prefix_must_not_prove_ownership() {
    let flaw = Flaw::ThePrefixProvesOwnership;
    assert_breaks(
        flaw,
        NoForeignReasonIsTouched,
        &[DeadLink],
        &[AdministratorDrains],
    );
}

#[test]
fn a_prolog_error_must_match_our_own_exit() {
    let flaw = Flaw::AnyPrologErrorIsOurs;
    assert_breaks(
        flaw,
        NoForeignReasonIsTouched,
        &[DeadLink],
        &[SitePrologFails],
    );
}

#[test]
fn an_exit_1_must_be_recorded() {
    let flaw = Flaw::AnExit1IsNotRecorded;
    assert_breaks(
        flaw,
        ARepairedNodeReturns,
        &[DeadLink],
        &[ControllerCrashes],
    );
}

#[test]
fn the_claim_must_outlast_the_resume() {
    let flaw = Flaw::TheClaimEndsWithTheResume;
    assert_breaks(
        flaw,
        ARepairedNodeReturns,
        &[DeadLink],
        &[LinkComesBack, ControllerRestarts],
    );
}

#[test]
fn a_repair_must_be_verified() {
    let flaw = Flaw::ARepairIsTakenOnTrust;
    assert_breaks(flaw, NoFaultyNodeIsResumed, &[PendingRemap], &[]);
}

#[test]
fn a_repair_must_wait_for_jobs() {
    let flaw = Flaw::ARepairIgnoresJobs;
    assert_breaks(flaw, NoGpuIsResetUnderAJob, &[PendingRemap], &[HealthCheck]);
}

#[test]
fn a_slow_drain_must_leave_time_for_the_requeue() {
    let flaw = Flaw::ErrandsShareADeadline;
    assert_breaks(
        flaw,
        ARejectedJobIsRequeued,
        &[DeadLink],
        &[ControllerSlowsDown],
    );
}

#[test]
fn a_hold_that_becomes_graver_must_page() {
    assert_breaks(
        Flaw::AGraverHoldPagesNobody,
        EveryHoldIsPaged,
        &[Xid119, Xid119, Xid64],
        &[GpuFails, GpuFails, TimePasses, TimePasses, TimePasses],
    );
}

#[test]
fn a_comment_that_failed_must_be_tried_again() {
    let flaw = Flaw::AFailedCommentIsDropped;
    assert_breaks(
        flaw,
        AVerdictReachesAccounting,
        &[Xid119],
        &[ControllerCrashes],
    );
}

#[test]
fn copies_of_the_state_must_be_merged() {
    let flaw = Flaw::TheHigherGenerationAlwaysWins;
    assert_breaks(flaw, NoJobStartsOnAFault, &[Xid119], &[PowerCut]);
}

#[test]
fn a_step_that_began_after_the_fault_must_be_spared() {
    let flaw = Flaw::AnOldFaultStopsANewStep;
    assert_breaks(flaw, NoHealthyStepIsStopped, &[FabricJoining], &STEPS_DIE);
}

#[test]
fn the_watcher_must_wake_when_a_grace_ends() {
    let flaw = Flaw::TheWatcherSetsNoAlarm;
    assert_breaks(flaw, AHungStepIsStopped, &[FabricJoining], &STEPS_DIE);
}

#[test]
fn a_notice_must_be_remembered_until_it_is_withdrawn() {
    let flaw = Flaw::ANoticeIsForgotten;
    assert_breaks(flaw, AHealthyNodePublishesNothing, &[FailedRemap], &[]);
}
