//! The promises, judged from what really happened and not from what gpuvet believes.

use std::collections::BTreeMap;

use super::controller::{Author, Controller, Phase, Sent};
use super::executor::Shadow;
use super::machine::{Fault, Kind, Machine, Sight};
use super::{SITES_COMMENT, Time};
use crate::model::{Hold, JobId, ProbeEnd, Remedy};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    NoJobStartsOnAFault,
    NoHealthyNodeIsDrained,
    NoForeignReasonIsTouched,
    ARepairedNodeReturns,
    NoFaultyNodeIsResumed,
    NoGpuIsResetUnderAJob,
    ARejectedJobIsRequeued,
    EveryHoldIsPaged,
    AVerdictReachesAccounting,
    NoHealthyStepIsStopped,
    AHungStepIsStopped,
    AHealthyNodePublishesNothing,
}

/// One check on one GPU. A fault there that keeps coming back is left to a person.
type Spot = (usize, Kind);

#[derive(Debug, Default)]
pub struct Referee {
    pub broken: Option<(Promise, String)>,
    /// A fault has come back, or a repair has begun, so a hold may outlast the fault itself.
    pub may_linger: bool,
    /// The end of the latest pause.
    pub paused_until: Time,
    /// The holds that `drain.command` was started for, or would have been but for a kill.
    pub paged: Vec<Hold>,
    /// The jobs whose verdict was `hardware`.
    pub victims: Vec<JobId>,
    /// The latest `gpuvet clear`.
    cleared: Time,
    /// Until when the controller's last word was that the budget is spent.
    spared_until: Time,
    last_faulty: Time,
    /// Since when gpuvet has had proof that nothing is wrong.
    healthy_since: Option<Time>,
    latest_probe: Time,
    recurrences: BTreeMap<Spot, usize>,
}

fn spot(kind: Kind, slot: usize) -> Spot {
    match kind {
        Kind::Xid79 | Kind::Xid64 => (slot, Kind::Xid119),
        Kind::FailedRemap => (slot, Kind::PendingRemap),
        Kind::HungDriver => (0, kind),
        _ => (slot, kind),
    }
}

impl Referee {
    pub fn fail(&mut self, promise: Promise, how: String) {
        self.broken.get_or_insert((promise, how));
    }

    pub fn after_step(&mut self, machine: &mut Machine, controller: &Controller, now: Time) {
        if !machine.faults.is_empty() {
            self.last_faulty = now;
            self.healthy_since = None;
        }
        if matches!(controller.author(), Some(Author::Gpuvet | Author::Unclear)) {
            for fault in &mut machine.faults {
                fault.announced = fault.seen.is_some();
            }
        }
    }

    pub fn fault_shows(&mut self, kind: Kind, slot: usize) {
        let count = self.recurrences.entry(spot(kind, slot)).or_default();
        *count += 1;
        self.may_linger |= *count >= 3 && kind.cure() != Remedy::Wait;
    }

    pub fn look_saved(&mut self, machine: &mut Machine, sight: &Sight, is_held: bool, now: Time) {
        let probe_ran = matches!(
            sight.probe_end(),
            Some(ProbeEnd::Finished | ProbeEnd::Hung(_))
        );
        let is_latest = probe_ran && sight.taken > self.latest_probe;
        let is_paused = sight.taken < self.paused_until;
        for fault in &mut machine.faults {
            let is_logged = sight.logged.contains(&fault.arose);
            // What is logged during planned work is taken to be part of it.
            fault.acknowledged |= is_logged && is_paused && fault.seen.is_none();
            if is_logged || (is_latest && !is_paused && sight.probed.contains(&fault.arose)) {
                fault.seen.get_or_insert(now);
            }
        }
        if !is_latest {
            return;
        }
        self.latest_probe = sight.taken;
        if sight.taken > self.last_faulty && sight.observation.log.unreadable.is_none() {
            self.may_linger &= is_held;
            if !self.may_linger {
                self.healthy_since.get_or_insert(now);
            }
            for slot in &mut machine.slots {
                slot.is_introduced = true;
            }
        }
    }

    pub fn budget_answered(&mut self, is_spent: bool, now: Time) {
        self.spared_until = match is_spent {
            true => Time::MAX,
            false => self.spared_until.min(now),
        };
    }

    /// A resume answers for the Xids that gpuvet had announced, unless they call for service.
    pub fn administrator_resumes(&mut self, machine: &mut Machine) {
        for fault in &mut machine.faults {
            let is_theirs_to_end =
                fault.kind.xid().is_some() && fault.kind.cure() < Remedy::Service;
            fault.acknowledged |= fault.announced && is_theirs_to_end;
        }
    }

    /// Clearing answers for every Xid. A fault that can still be read must be found again.
    pub fn administrator_clears(&mut self, machine: &mut Machine, now: Time) {
        self.cleared = now;
        self.recurrences.clear();
        for fault in &mut machine.faults {
            fault.acknowledged = fault.kind.xid().is_some();
            fault.seen = fault.seen.filter(|_| fault.acknowledged);
            self.fault_shows(fault.kind, fault.slot);
        }
    }

    fn is_overruled_since(&self, time: Time) -> bool {
        self.cleared.max(self.paused_until) >= time
    }

    pub fn job_starts(&mut self, machine: &Machine, prolog: &Shadow) {
        let could_be_seen = |fault: &Fault| {
            fault.seen.is_some_and(|seen| seen <= prolog.inspected)
                || (prolog.readable.contains(&fault.arose) && !self.was_overtaken(prolog))
        };
        let is_spared =
            |fault: &Fault| fault.kind.is_inferred() && self.spared_until >= prolog.began;
        let mut faults = machine.faults.iter();
        let missed = faults.find(|f| could_be_seen(f) && !f.acknowledged && !is_spared(f));
        if let Some(fault) = missed.filter(|_| !self.is_overruled_since(prolog.began)) {
            self.fail(Promise::NoJobStartsOnAFault, format!("{fault:?}"));
        }
    }

    /// A later probe that hung hides what this one read, and in a storm a hang stops no job.
    fn was_overtaken(&self, prolog: &Shadow) -> bool {
        self.latest_probe > prolog.began && self.spared_until >= prolog.began
    }

    /// By a drain or by an exit 1, from a process that started at `began`.
    pub fn node_is_taken_out(&mut self, began: Time, how: &str) {
        if self.healthy_since.is_some_and(|since| since < began) {
            self.fail(Promise::NoHealthyNodeIsDrained, how.to_owned());
        }
    }

    pub fn node_is_resumed(&mut self, machine: &Machine, asked: Time) {
        let is_known = |fault: &&Fault| fault.seen.is_some_and(|seen| seen < asked);
        let mut known = machine.faults.iter().filter(is_known);
        if let Some(fault) = known.find(|fault| !fault.acknowledged) {
            self.fail(Promise::NoFaultyNodeIsResumed, format!("{fault:?}"));
        }
    }

    /// Slurm has no compare-and-set, so a reason written between question and command cannot be saved.
    pub fn order_lands(&mut self, controller: &Controller, order: &Sent) {
        if controller.author() == Some(Author::Somebody) && controller.disturbed < order.asked {
            let how = format!("{order:?} on {:?}", controller.node);
            self.fail(Promise::NoForeignReasonIsTouched, how);
        }
    }

    /// After a health check that nothing disturbed.
    pub fn all_are_paged(&mut self, holds: &[Hold]) {
        let was_paged = |hold: &&Hold| {
            self.paged.iter().any(|paged| {
                paged.symptom.is_the_same_fault(&hold.symptom)
                    && paged.drain.remedy == hold.drain.remedy
            })
        };
        if let Some(hold) = holds
            .iter()
            .find(|hold| hold.drain.remedy != Remedy::Wait && !was_paged(hold))
        {
            self.fail(Promise::EveryHoldIsPaged, format!("{hold:?}"));
        }
    }

    pub fn all_verdicts_are_in(&mut self, controller: &Controller) {
        let mut victims = self.victims.iter();
        if let Some(job) = victims.find(|job| !controller.comments.contains_key(job)) {
            self.fail(Promise::AVerdictReachesAccounting, format!("job {job}"));
        }
    }

    pub fn only_the_sites_comment_is_left(&mut self, controller: &Controller) {
        if controller.node_comment != SITES_COMMENT {
            let how = controller.node_comment.clone();
            self.fail(Promise::AHealthyNodePublishesNothing, how);
        }
    }

    /// `cleared_for` is when Slurm was last asked. Whoever overrules gpuvet after that takes the risk.
    pub fn gpus_are_reset(&mut self, controller: &Controller, cleared_for: Time) {
        if controller.has_job_in(Phase::Running) && !self.is_overruled_since(cleared_for) {
            let how = format!("{:?}", controller.jobs);
            self.fail(Promise::NoGpuIsResetUnderAJob, how);
        }
    }
}
