//! The repair, in the order in which `src/act/repair.rs` calls the planner.

use super::flaws::Flaw;
use super::hooks::Process;
use super::world::World;
use super::{BUDGET, Time};
use crate::model::{NodeView, Remedy, RepairMethod};
use crate::policy::drain::{self, DrainOwner, Role};
use crate::policy::repair::{self, Failure, Progress, Step};
use crate::policy::{Trigger, budget};

impl Process {
    pub fn next_repair_step(&self, view: Option<&NodeView>) -> Step {
        self.at_once(|world| repair::next_step(&self.state, &world.machine.boot_id(), view))
    }

    /// When Slurm said that the GPUs may be touched, if it did.
    pub async fn clearance(&self, method: RepairMethod, is_automatic: bool) -> Option<Time> {
        if is_automatic && !self.at_once(|world| world.allow.permits(method)) {
            return None;
        }
        let (view, asked) = self.ask().await?;
        match drain::standing(&self.state, &view) {
            DrainOwner::Nobody => return None,
            DrainOwner::SomebodyElse if is_automatic => return None,
            DrainOwner::Us | DrainOwner::SomebodyElse => {}
        }
        let is_free = |world: &mut World| {
            let cluster = world.controller.cluster(world.now)?;
            let is_empty =
                world.controller.jobs.is_empty() || world.has_flaw(Flaw::ARepairIgnoresJobs);
            let must_wait = is_automatic && budget::too_many_out(&cluster, BUDGET);
            (is_empty && !must_wait).then_some(asked)
        };
        self.act("asks for jobs", is_free).await
    }

    pub async fn repair(mut self, is_automatic: bool) {
        let Some(_lock) = self.at_once(|world| world.repair_lock.try_take()) else {
            return;
        };
        self.look(true, &Trigger::Look).await;
        while self.is_enforcing() {
            let view = self.enforce(Role::Repair).await;
            let goes_on = match self.next_repair_step(view.as_ref()) {
                Step::Begin(method) => self.attempt(method, is_automatic).await,
                Step::Verify(method) => self.verify(method).await,
                Step::AwaitReboot | Step::Nothing => false,
            };
            if !goes_on {
                return;
            }
        }
    }

    async fn attempt(&mut self, method: RepairMethod, is_automatic: bool) -> bool {
        let Some(cleared_for) = self.clearance(method, is_automatic).await else {
            return false;
        };
        let boot = self.at_once(|world| world.machine.boot_id());
        self.record("begins", |state| repair::begin(state, method, &boot))
            .await;
        if self.state.repair.is_none() {
            return false;
        }
        self.at_once(|world| world.referee.may_linger = true);

        if method == RepairMethod::Reboot {
            self.act("asks for a reboot", |world| {
                if world.controller.is_up() {
                    world.controller.request_reboot(false, world.now);
                }
            })
            .await;
            return false;
        }
        let reset = |world: &mut World| {
            world.referee.gpus_are_reset(&world.controller, cleared_for);
            world.referee.may_linger = true;
            let works = !world.one_in(10);
            if works {
                world.machine.reset();
            }
            works
        };
        if self.act("resets the GPUs", reset).await {
            self.update("records the reset", |world| {
                repair::carried_out(&mut world.disk)
            })
            .await;
        } else {
            self.fail(method, Failure::NoCure("it exited 1".into()))
                .await;
        }
        true
    }

    /// Returns whether the repair was settled, one way or the other.
    async fn verify(&mut self, method: RepairMethod) -> bool {
        let mut progress = self.progress(method).await;
        if progress == Progress::Cured && self.at_once(|world| world.has_verify_command) {
            let is_empty =
                |world: &mut World| world.controller.is_up() && world.controller.jobs.is_empty();
            if !self.act("asks for jobs", is_empty).await {
                return false;
            }
            let passes = |world: &mut World| {
                let mut faults = world.machine.faults.iter();
                faults.all(|fault| fault.cure == Remedy::Wait)
            };
            if !self.act("runs verify-command", passes).await {
                self.fail(method, Failure::FailedVerification("it exited 1".into()))
                    .await;
                return true;
            }
            progress = self.progress(method).await;
        }
        match progress {
            Progress::Cured => {
                self.record("succeeds", |state| repair::succeed(state, method))
                    .await
            }
            Progress::Persists(faults) => self.fail(method, Failure::Persists(faults)).await,
            Progress::TooEarly => return false,
        }
        true
    }

    async fn progress(&mut self, method: RepairMethod) -> Progress {
        if self.at_once(|world| world.has_flaw(Flaw::ARepairIsTakenOnTrust)) {
            return Progress::Cured;
        }
        let plan = self.look(true, &Trigger::Look).await;
        repair::progress(&self.state, &plan.results, method)
    }

    async fn fail(&mut self, method: RepairMethod, failure: Failure) {
        self.record("fails", |state| repair::fail(state, method, failure))
            .await;
    }
}
