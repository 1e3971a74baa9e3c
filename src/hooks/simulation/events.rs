//! Everything that can happen to a node.

use std::time::Duration;

use strum::VariantArray;

use super::controller::{Author, Health, Phase};
use super::disk::Mount;
use super::executor::{Shadow, Simulated};
use super::life::{Life, Program};
use super::machine::{GPUS, Kind};
use super::steps::StepName;
use super::world::{Visit, World};
use crate::checks::xid::INCIDENT_WINDOW;
use crate::hooks;
use crate::model::{JobId, Remedy, StepId};
use crate::policy::{self, Initiative};

const MOST_JOBS: usize = 3;
const MOST_STEPS: usize = 3;
const MOST_FAULTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Event {
    TimePasses,
    JobIsAllocated,
    JobMovesOn,
    StepStarts,
    StepEnds,
    HealthCheck,
    WatcherWakes,
    RebootMovesOn,
    FabricJoins,
    SightReturns,
    ControllerRecovers,
    DiskRecovers,

    GpuFails,
    GpuDiesUnderAStep,
    XidRepeats,
    ApplicationFails,
    LinkComesBack,
    SightIsLost,
    ProcessIsKilled,
    PowerCut,
    ControllerRestarts,
    ControllerCrashes,
    ControllerFreezes,
    ControllerSlowsDown,
    DiskTurnsReadOnly,
    DiskGoesAway,
    OtherNodesChange,
    SitePrologFails,

    AdministratorDrains,
    AdministratorResumes,
    AdministratorReboots,
    GpuIsReplaced,
    RepairByHand,
    Clear,
    Pause,
    Unpause,
}

impl Life {
    /// Returns whether it could happen.
    pub fn happen(&mut self, event: Event) -> bool {
        let has_happened = self.try_to(event).is_some();
        if has_happened {
            self.world.tell(format_args!("{event:?}"));
        }
        has_happened
    }

    fn try_to(&mut self, event: Event) -> Option<()> {
        match event {
            Event::TimePasses => {
                require(self.is_between_hooks())?;
                let seconds = self.world.dice.choice([2, 10, 40, 40, 300, 7200, 90_000])?;
                self.world.now += Duration::from_secs(seconds);
            }
            Event::JobIsAllocated => {
                let controller = &mut self.world.controller;
                require(controller.takes_jobs() && controller.jobs.len() < MOST_JOBS)?;
                let machine = &mut self.world.machine;
                if controller.jobs.is_empty() && machine.faults.is_empty() {
                    machine
                        .slots
                        .iter_mut()
                        .for_each(|slot| slot.has_failed = false);
                }
                let id = JobId(self.steps as u32);
                controller.jobs.push((id, Phase::Allocated));
            }
            Event::JobMovesOn => self.move_a_job_on()?,
            Event::StepStarts => {
                require(self.has_room() && self.world.steps.len() < MOST_STEPS)?;
                let (job, phase) = *self.world.dice.choice(&self.world.controller.jobs)?;
                require(phase == Phase::Running)?;
                let name = StepName(job, StepId(self.steps as u32));
                self.world.add_step(name);
                self.start(Program::StepStart(name));
            }
            Event::StepEnds => {
                require(self.has_room())?;
                let place = self.world.steps.iter().position(|step| step.has_begun)?;
                self.start(Program::StepEnd(self.world.steps[place].name));
                self.world.steps.remove(place);
            }
            Event::WatcherWakes => {
                require(!self.watcher_is_awake())?;
                let why = self.world.wake_watcher()?;
                self.start(Program::Watcher(why));
            }
            Event::HealthCheck => {
                require(self.has_room())?;
                self.start(Program::HealthCheck);
            }
            Event::RepairByHand => {
                require(self.has_room())?;
                self.start(Program::Repair(Initiative::ByHand));
            }
            Event::ProcessIsKilled => require(self.kill_a_process())?,
            Event::PowerCut => {
                self.power_cycle();
                let is_mounted_late = self.world.one_in(3);
                is_mounted_late.then(|| self.world.undergo(Event::DiskGoesAway));
            }
            Event::RebootMovesOn => self.move_a_reboot_on()?,
            Event::GpuIsReplaced => {
                let faults = self.world.machine.faults.clone();
                let worst = faults.iter().max_by_key(|fault| fault.cure)?;
                require(worst.cure == Remedy::Service)?;
                self.world.machine.replace(worst.slot);
                self.power_cycle();
            }
            _ => self.world.undergo(event)?,
        }
        Some(())
    }

    fn move_a_job_on(&mut self) -> Option<()> {
        let jobs = self.world.controller.jobs.clone();
        let (id, phase) = self.world.dice.choice(jobs)?;
        let (next, program) = match phase {
            Phase::Allocated => (Phase::InProlog, Program::Prolog(id)),
            Phase::Running if self.world.one_in(2) => return None,
            Phase::Running if !self.world.steps.is_empty() && !self.world.one_in(6) => return None,
            Phase::Running | Phase::Ended => (Phase::InEpilog, Program::Epilog(id)),
            Phase::InProlog | Phase::InEpilog => return None,
        };
        self.world.controller.move_job(id, next);
        self.world.steps.retain(|step| step.name.0 != id);
        self.start(program);
        Some(())
    }

    fn move_a_reboot_on(&mut self) -> Option<()> {
        let (now, reboot) = {
            let world = &self.world;
            (world.now, world.controller.node.reboot?)
        };
        if reboot.is_issued {
            // The health check at slurmd's start ends before the node registers.
            require(self.is_between_hooks())?;
            self.world.controller.register(now);
        } else {
            require(self.world.controller.issue_reboot(now))?;
            self.power_cycle();
        }
        Some(())
    }
}

impl World {
    /// The events that start and end no process.
    fn undergo(&mut self, event: Event) -> Option<()> {
        let now = self.now;
        match event {
            Event::GpuFails => {
                let kind = *self.dice.choice(&self.climate.faults)?;
                let slot = self.dice.usize(..GPUS);
                self.break_a_gpu(kind, slot)?
            }
            Event::GpuDiesUnderAStep => {
                let step = self.dice.choice(&self.steps)?;
                let slot = step.name.slot();
                require(step.has_begun || self.one_in(10))?;
                let kind = self.dice.choice([Kind::Xid79, Kind::Xid119])?;
                self.break_a_gpu(kind, slot)?
            }
            Event::XidRepeats => {
                let fault = self.dice.choice(&self.machine.faults)?.clone();
                require(now < fault.arose + INCIDENT_WINDOW)?;
                self.machine.log(fault.slot, fault.kind.xid()?, None, now);
                self.hit_steps(fault.kind, fault.slot, false);
                self.referee.fault_shows(fault.kind, fault.slot);
            }
            Event::ApplicationFails => {
                require(self.controller.has_job_in(Phase::Running))?;
                let (slot, code) = (self.dice.usize(..GPUS), self.dice.choice([13, 31, 43])?);
                self.machine.log(slot, code, None, now);
            }
            Event::FabricJoins => self.heal(Kind::FabricJoining)?,
            Event::LinkComesBack => self.heal(Kind::DeadLink)?,
            Event::SightIsLost => match self.one_in(4) {
                true => self.machine.log_is_unreadable = true,
                false => self.machine.nvml_is_missing = true,
            },
            Event::SightReturns => {
                let machine = &mut self.machine;
                require(machine.nvml_is_missing || machine.log_is_unreadable)?;
                (machine.nvml_is_missing, machine.log_is_unreadable) = (false, false);
            }
            Event::ControllerCrashes => self.crash_the_controller(),
            Event::ControllerRestarts => {
                self.crash_the_controller();
                self.controller.health = Health::Up;
            }
            Event::ControllerFreezes => {
                require(self.controller.is_up())?;
                self.controller.health = Health::Frozen;
            }
            Event::ControllerRecovers => {
                require(!self.controller.is_up() || self.controller.is_slow)?;
                (self.controller.health, self.controller.is_slow) = (Health::Up, false);
                for order in std::mem::take(&mut self.controller.backlog) {
                    self.visit(Visit::CommandLandedLate);
                    let _ = self.carry_out(&order);
                }
            }
            Event::ControllerSlowsDown => self.controller.is_slow = true,
            Event::DiskTurnsReadOnly => self.disk.home.mount = Mount::ReadOnly,
            Event::DiskGoesAway => {
                // With no copy in reach, a node can know neither its holds nor which links it had.
                require(!self.disk.has_no_mirror())?;
                if self.disk.fallback.saved.is_none() {
                    require(self.machine.faults.is_empty())?;
                    self.machine
                        .slots
                        .iter_mut()
                        .for_each(|slot| slot.is_introduced = false);
                }
                self.disk.home.mount = Mount::Away;
            }
            Event::DiskRecovers => {
                require(self.disk.home.mount != Mount::Sound)?;
                self.disk.home.mount = Mount::Sound;
                let begun = [&self.disk.home, &self.disk.fallback]
                    .map(|dir| dir.saved.as_ref().map(|copy| copy.begun));
                self.visit_if(
                    matches!(begun, [Some(home), Some(other)] if home != other),
                    Visit::CopiesMerged,
                );
            }
            Event::OtherNodesChange => {
                self.controller.others_out = self.dice.choice([0, 2, 2, 3])?
            }
            Event::SitePrologFails => {
                require(self.controller.takes_jobs())?;
                let author = match self.last_exit_1 {
                    Some(ours) if now <= ours + Duration::from_secs(30) => Author::Unclear,
                    _ => Author::Somebody,
                };
                self.controller.script_fails("Prolog error", author, now);
            }
            Event::Clear => {
                self.overrule(policy::Event::Clear {
                    forgets_baseline: false,
                })?;
                self.referee.administrator_clears(&mut self.machine, now);
            }
            Event::Pause => self.pause(Duration::from_secs(600))?,
            Event::Unpause => {
                require(self.referee.paused_until > now)?;
                self.pause(Duration::ZERO)?;
            }
            _ => self.run_scontrol(event)?,
        }
        Some(())
    }

    fn run_scontrol(&mut self, event: Event) -> Option<()> {
        let (now, controller) = (self.now, &mut self.controller);
        require(controller.is_up())?;
        let shown = controller.node.reason.clone().map(|reason| reason.text);
        match event {
            Event::AdministratorDrains => {
                let reason = match self.dice.u8(..3) {
                    0 => format!("{}; see ticket 4711", shown?),
                    1 => "gpuvet: Xid 64 GPU0, needs service".into(),
                    _ => "fan swap".into(),
                };
                controller.drain(&reason, Author::Somebody, now);
            }
            Event::AdministratorResumes => {
                shown?;
                controller.resume(now);
                self.referee.administrator_resumes(&mut self.machine);
            }
            Event::AdministratorReboots => controller.request_reboot(self.dice.bool(), now),
            _ => unreachable!("{event:?} is no scontrol command"),
        }
        controller.disturbed = now;
        Some(())
    }

    fn break_a_gpu(&mut self, kind: Kind, slot: usize) -> Option<()> {
        let gpu = self.machine.slots[slot];
        // Lines closer together than this are one incident, not two faults.
        let is_quiet = gpu
            .last_xid
            .is_none_or(|last| self.now > last + INCIDENT_WINDOW);
        let is_new = match kind.xid() {
            Some(_) => is_quiet,
            None => !self.machine.has(kind, slot),
        };
        let faults = self.machine.faults.iter();
        let has_room = faults.filter(|fault| !fault.acknowledged).count() < MOST_FAULTS;
        require(gpu.is_introduced && is_new && has_room)?;

        let cure = match kind {
            Kind::DeadLink | Kind::PendingRemap if self.one_in(4) => {
                self.dice.choice([Remedy::Reboot, Remedy::Service])?
            }
            _ => kind.cure(),
        };
        self.tell(format_args!("{kind:?} on GPU{slot}, until {cure}"));
        self.hit_steps(kind, slot, !gpu.has_failed);
        self.machine.fail(kind, slot, cure, self.now);
        self.referee.fault_shows(kind, slot);
        Some(())
    }

    fn heal(&mut self, kind: Kind) -> Option<()> {
        let faults = &mut self.machine.faults;
        let count = faults.len();
        faults.retain(|fault| fault.kind != kind);
        require(faults.len() < count)
    }

    fn crash_the_controller(&mut self) {
        let Some(forgotten) = self.controller.crash(self.now) else {
            return;
        };
        let (before, after) = (forgotten.reason, self.controller.author());
        let is_ours = |author| author == Some(Author::Gpuvet);
        let before = before.map(|reason| reason.author);
        self.visit_if(is_ours(before) && after.is_none(), Visit::DrainLost);
        self.visit_if(before.is_none() && is_ours(after), Visit::ResumeLost);
        if is_ours(after) {
            self.controller
                .blur_script_errors(Author::Gpuvet, Duration::ZERO);
        }
    }

    fn pause(&mut self, length: Duration) -> Option<()> {
        self.overrule(policy::Event::Pause(length))?;
        self.referee.paused_until = self.now + length;
        self.excuse_steps();
        Some(())
    }

    /// `gpuvet clear` or `gpuvet pause`. Where the state directory is away, they say that they failed.
    fn overrule(&mut self, event: policy::Event) -> Option<()> {
        require(self.disk.home.mount != Mount::Away)?;
        let (shadow, program) = (&mut Shadow::default(), Program::Operator);
        hooks::run(
            event,
            &mut Simulated {
                world: self,
                shadow,
                program,
            },
        );
        Some(())
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
