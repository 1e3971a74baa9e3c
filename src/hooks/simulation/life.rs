//! One node's life: a rough spell of random events, then a calm one in which it must come back.

use std::cell::{RefCell, RefMut};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use super::climate::Climate;
use super::controller::{Author, Phase};
use super::events::Event;
use super::flaws::Flaw;
use super::hooks::Process;
use super::referee::Promise;
use super::world::{Visit, World};
use crate::model::{Evidence, JobId, Remedy};
use crate::policy::repair::{self, Step};

const ROUGH_STEPS: u64 = 1000;
const MOST_PROCESSES: usize = 4;
/// Enough for a reset, a reboot, a person, and a resume.
const HEALTH_CHECKS_TO_RETURN: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Prolog(JobId),
    Epilog(JobId),
    Step,
    HealthCheck,
    Repair { is_automatic: bool },
}

struct Running {
    program: Program,
    /// Slow processes are what make races.
    is_slow: bool,
    rest: Pin<Box<dyn Future<Output = ()>>>,
}

pub struct Life {
    world: Rc<RefCell<World>>,
    processes: Vec<Running>,
    pub steps: u64,
}

impl Life {
    /// Ends at the first broken promise.
    pub fn live(seed: u64, climate: &Climate, flaw: Option<Flaw>, tells_its_story: bool) -> Self {
        let mut world = World::new(seed, climate, flaw);
        world.story = tells_its_story.then(Vec::new);
        let mut life = Self {
            world: Rc::new(RefCell::new(world)),
            processes: Vec::new(),
            steps: 0,
        };
        life.calmly(Event::HealthCheck);
        life.rough_spell(climate);
        if life.world().referee.broken.is_none() {
            life.calm_spell();
        }
        life
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    fn rough_spell(&mut self, climate: &Climate) {
        while self.steps < ROUGH_STEPS && self.world().referee.broken.is_none() {
            if !self.processes.is_empty() && !self.world().one_in(3) {
                self.run_a_process();
            } else {
                let event = climate.next_event(&mut self.world().dice);
                self.step(|life| life.happen(event));
            }
        }
    }

    /// Nothing more goes wrong, and the administrator does what the runbook asks and no more.
    fn calm_spell(&mut self) {
        self.world().tell(format_args!("ALL IS CALM"));
        self.world().controller.others_out = 0;
        self.calmly(Event::ControllerRecovers);
        self.calmly(Event::SightReturns);
        self.calmly(Event::Unpause);
        let was_out = self.world().controller.node.reason.is_some();
        for _ in 0..HEALTH_CHECKS_TO_RETURN {
            while !self.world().controller.jobs.is_empty() {
                self.calmly(Event::JobMovesOn);
            }
            // Once to issue a reboot, and once for the node to register after it.
            self.calmly(Event::RebootMovesOn);
            self.calmly(Event::RebootMovesOn);
            self.calmly(Event::FabricJoins);
            self.world().now += Duration::from_secs(5 * 60);
            self.calmly(Event::HealthCheck);

            let chore = self.chore();
            let mut world = self.world();
            if world.controller.takes_jobs() && world.disk.holds.is_empty() {
                return world.visit_if(was_out, Visit::ReturnedToService);
            }
            drop(world);
            chore.into_iter().for_each(|chore| self.calmly(chore));
        }
        let world = &mut *self.world();
        let how = format!("{:?} {:#?}", world.controller.node, world.disk.holds);
        world.referee.fail(Promise::ARepairedNodeReturns, how);
    }

    fn chore(&self) -> Option<Event> {
        let world = self.world();
        let wants_a_person = world.disk.holds.iter().any(|hold| {
            (hold.drain.remedy, hold.drain.evidence) == (Remedy::Service, Evidence::Event)
        });
        let step = repair::next_step(&world.disk, &world.machine.boot_id(), None);
        let mut faults = world.machine.faults.iter();
        if matches!(
            world.controller.author(),
            Some(Author::Somebody | Author::Unclear)
        ) {
            Some(Event::AdministratorResumes)
        } else if faults.any(|fault| fault.cure == Remedy::Service) {
            Some(Event::GpuIsReplaced)
        } else if wants_a_person && world.referee.may_linger {
            Some(Event::Clear)
        } else if step == Step::Nothing && world.machine.is_hung() {
            // A node that is marked for service is not rebooted by itself.
            Some(Event::PowerCut)
        } else {
            matches!(step, Step::Begin(method) if !world.allow.permits(method))
                .then_some(Event::RepairByHand)
        }
    }

    /// The event, and then whatever it starts, to the end.
    fn calmly(&mut self, event: Event) {
        self.step(|life| life.happen(event));
        while !self.processes.is_empty() {
            self.run_a_process();
        }
    }

    /// An action that turns out to be impossible just now is not counted as a step.
    fn step(&mut self, action: impl FnOnce(&mut Self) -> bool) {
        let tick = self.world().dice.u64(1..100);
        self.world().now += Duration::from_millis(tick);
        let before = self.world().controller.node.clone();
        self.steps += u64::from(action(self));
        let after = self.world().controller.node.clone();
        if after != before {
            self.world().tell(format_args!("    Slurm has {after:?}"));
        }
        if std::mem::take(&mut self.world().repair_is_wanted) {
            self.start(Program::Repair { is_automatic: true });
        }
        let world = &mut *self.world();
        world
            .referee
            .after_step(&mut world.machine, &world.controller, world.now);
    }

    fn run_a_process(&mut self) {
        let place = self.world().dice.usize(..self.processes.len());
        if self.processes[place].is_slow && !self.world().one_in(6) {
            return;
        }
        self.step(|life| {
            let rest = life.processes[place].rest.as_mut();
            if rest
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_ready()
            {
                life.processes.remove(place);
            }
            true
        });
    }

    pub fn has_room(&self) -> bool {
        self.processes.len() < MOST_PROCESSES
    }

    pub fn is_between_hooks(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn start(&mut self, program: Program) {
        let name = format!("{program:?}#{}", self.steps);
        let process = Process::start(&self.world, name);
        let rest: Pin<Box<dyn Future<Output = ()>>> = match program {
            Program::Prolog(job) => Box::pin(process.prolog(job)),
            Program::Epilog(job) => Box::pin(process.epilog(job)),
            Program::Step => Box::pin(process.step()),
            Program::HealthCheck => Box::pin(process.health_check()),
            Program::Repair { is_automatic } => Box::pin(process.repair(is_automatic)),
        };
        let is_slow = self.world().one_in(4);
        self.processes.push(Running {
            program,
            is_slow,
            rest,
        });
    }

    pub fn kill_a_process(&mut self) -> bool {
        let Some(place) = self.world().dice.choice(0..self.processes.len()) else {
            return false;
        };
        let program = self.processes.remove(place).program;
        let world = &mut *self.world();
        world.tell(format_args!("{program:?} is killed"));
        world.visit(Visit::ProcessKilled);
        let controller = &mut world.controller;
        match program {
            Program::Prolog(job) => {
                controller.script_fails("Prolog error", Author::Unclear, world.now);
                controller.move_job(job, Phase::Ended);
            }
            Program::Epilog(id) => {
                controller.script_fails("Epilog error", Author::Unclear, world.now);
                controller.jobs.retain(|job| job.0 != id);
            }
            Program::Repair { .. } => world.visit(Visit::RepairKilled),
            Program::Step | Program::HealthCheck => {}
        }
        true
    }

    /// slurmd runs the health check as it starts.
    pub fn power_cycle(&mut self) {
        self.processes.clear();
        let mut world = self.world();
        world.controller.jobs.clear();
        let now = world.now + Duration::from_secs(120);
        world.machine.boot(now);
        world.now = now + Duration::from_secs(60);
        drop(world);
        self.start(Program::HealthCheck);
    }
}
