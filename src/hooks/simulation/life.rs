//! One node's life: a rough spell of random events, then a calm one in which it must come back.

use std::time::Duration;

use super::Time;
use super::climate::Climate;
use super::controller::{Author, Phase};
use super::events::Event;
use super::executor::{Shadow, Simulated};
use super::flaws::Flaw;
use super::referee::Promise;
use super::steps::StepName;
use super::world::{Visit, World};
use crate::hooks::Process;
use crate::model::{Evidence, Job, JobId, Remedy, RepairMethod};
use crate::policy::{self, Action, Exit, Initiative, Order, Wake, reason};
use crate::testing::job;

const ROUGH_STEPS: u64 = 2000;
const MOST_PROCESSES: usize = 4;
/// Enough for a reset, a reboot, a person, and a resume.
const HEALTH_CHECKS_TO_RETURN: usize = 10;
/// A watcher may leave, be replaced, start the grace, and end it.
const ROUNDS_TO_STOP_A_STEP: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Prolog(JobId),
    Epilog(JobId),
    StepStart(StepName),
    StepEnd(StepName),
    HealthCheck,
    /// From one wake to its next sleep.
    Watcher(Wake),
    Repair(Initiative),
    /// `gpuvet clear` or `gpuvet pause`, which nothing interrupts here.
    Operator,
}

struct Running {
    program: Program,
    /// Slow processes are what make races.
    is_slow: bool,
    process: Process,
    shadow: Shadow,
}

impl Running {
    /// When it can go on, if nothing else changes.
    fn ready_at(&mut self, world: &World) -> Time {
        match self.process.actions.front() {
            Some(Action::Lock { name, patience })
                if world.lock(*name).is_some_and(|lock| lock.is_held()) =>
            {
                *self.shadow.waits_for_lock_since.get_or_insert(world.now) + *patience
            }
            _ => self.shadow.busy_until,
        }
    }

    /// A page that was decided is lost with its process.
    fn dies(self, world: &mut World) -> Program {
        for action in self.process.actions {
            if let Action::Page(holds) = action {
                world.referee.paged.extend(holds);
            }
        }
        self.program
    }
}

pub struct Life {
    pub world: World,
    processes: Vec<Running>,
    pub steps: u64,
}

impl Life {
    /// Ends at the first broken promise.
    pub fn live(seed: u64, climate: &Climate, flaw: Option<Flaw>, tells_its_story: bool) -> Self {
        let mut world = World::new(seed, climate, flaw);
        world.story = tells_its_story.then(Vec::new);
        let mut life = Self {
            world,
            processes: Vec::new(),
            steps: 0,
        };
        life.calmly(Event::HealthCheck);
        life.rough_spell(climate);
        if life.world.referee.broken.is_none() {
            life.calm_spell();
        }
        life
    }

    fn rough_spell(&mut self, climate: &Climate) {
        while self.steps < ROUGH_STEPS && self.world.referee.broken.is_none() {
            if self.world.calms_down_soon && self.world.one_in(40) {
                break;
            }
            if !self.processes.is_empty() && !self.world.one_in(3) {
                self.run_a_process();
            } else {
                let event = climate.next_event(&mut self.world.dice);
                self.step(|life| life.happen(event));
            }
        }
    }

    /// Nothing more goes wrong, and the administrator does what the runbook asks and no more.
    fn calm_spell(&mut self) {
        self.world.tell(format_args!("ALL IS CALM"));
        self.world.controller.others_out = 0;
        self.calmly(Event::ControllerRecovers);
        self.calmly(Event::SightReturns);
        self.calmly(Event::DiskRecovers);
        self.calmly(Event::Unpause);
        self.await_stops();
        let was_out = self.world.controller.node.reason.is_some();
        for _ in 0..HEALTH_CHECKS_TO_RETURN {
            while !self.world.controller.jobs.is_empty() {
                self.calmly(Event::JobMovesOn);
            }
            // Once to issue a reboot, and once for the node to register after it.
            self.calmly(Event::RebootMovesOn);
            self.calmly(Event::RebootMovesOn);
            self.calmly(Event::FabricJoins);
            self.world.now += Duration::from_secs(5 * 60);
            self.calmly(Event::HealthCheck);

            let (state, world) = (self.world.disk.state(), &mut self.world);
            world.referee.all_are_paged(&state.holds);
            if world.controller.takes_jobs()
                && state.holds.is_empty()
                && state.comments_due.is_empty()
            {
                world.referee.all_verdicts_are_in(&world.controller);
                world.visit_if(was_out, Visit::ReturnedToService);
                return self.await_withdrawal();
            }
            self.chore()
                .into_iter()
                .for_each(|chore| self.calmly(chore));
        }
        let world = &mut self.world;
        let how = format!(
            "{:?} {:#?}",
            world.controller.node,
            world.disk.state().holds
        );
        world.referee.fail(Promise::ARepairedNodeReturns, how);
    }

    /// A notice that a restart of the controller has brought back takes one more health check.
    fn await_withdrawal(&mut self) {
        self.world.now += Duration::from_secs(5 * 60);
        self.calmly(Event::HealthCheck);
        // No probe can withdraw what the GPU test has warned of, so that is left to expire.
        if self.world.controller.node_comment.contains("warning: test") {
            self.world.now += Duration::from_secs(12 * 60 * 60);
            self.calmly(Event::HealthCheck);
        }
        let world = &mut self.world;
        world
            .referee
            .only_the_sites_comment_is_left(&world.controller);
    }

    /// A watcher needs no health check for this.
    fn await_stops(&mut self) {
        for _ in 0..ROUNDS_TO_STOP_A_STEP {
            self.calmly(match self.world.watcher {
                Some(_) => Event::WatcherWakes,
                None => Event::HealthCheck,
            });
            self.world.now += Duration::from_secs(20);
        }
        self.world.all_hung_steps_are_stopped();
    }

    fn chore(&self) -> Option<Event> {
        let (world, state) = (&self.world, self.world.disk.state());
        let wants_a_person = state.holds.iter().any(|hold| {
            (hold.drain.remedy, hold.drain.evidence) == (Remedy::Service, Evidence::Event)
        });
        let method =
            reason::leading(&state.holds).and_then(|hold| RepairMethod::curing(hold.drain.remedy));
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
        } else if method.is_none() && world.machine.is_hung() {
            // A node that is marked for service is not rebooted by itself.
            Some(Event::PowerCut)
        } else {
            method
                .is_some_and(|method| !world.config.repair.allow.permits(method))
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
        let tick = self.world.dice.u64(1..100);
        self.world.now += Duration::from_millis(tick);
        let before = self.world.controller.node.clone();
        self.steps += u64::from(action(self));
        let after = self.world.controller.node.clone();
        if after != before {
            self.world.tell(format_args!("    Slurm has {after:?}"));
        }
        if std::mem::take(&mut self.world.repair_is_wanted) {
            self.start(Program::Repair(Initiative::Automatic));
        }
        let world = &mut self.world;
        world
            .referee
            .after_step(&mut world.machine, &world.controller, world.now);
    }

    fn run_a_process(&mut self) {
        let world = &mut self.world;
        let ready_at: Vec<Time> = self
            .processes
            .iter_mut()
            .map(|each| each.ready_at(world))
            .collect();
        // While all of them wait, time passes.
        world.now = ready_at
            .iter()
            .fold(Time::MAX, |soonest, at| soonest.min(*at))
            .max(world.now);
        let place = world.dice.usize(..self.processes.len());
        if ready_at[place] > world.now || (self.processes[place].is_slow && !world.one_in(6)) {
            return;
        }
        self.step(|life| {
            let Running {
                program,
                process,
                shadow,
                ..
            } = &mut life.processes[place];
            let is_a_requeue = matches!(
                process.actions.front(),
                Some(Action::Order {
                    order: Order::Requeue(_),
                    ..
                })
            );
            let world = &mut life.world;
            world.visit_if(
                is_a_requeue && shadow.asked == Time::ZERO && world.slurm_lock.is_held(),
                Visit::RequeuedBeforeItsTurn,
            );
            process.step(&mut Simulated {
                world,
                shadow,
                program: *program,
            });
            if process.exit.is_some() {
                let ended = life.processes.remove(place);
                life.world.hears_the_exit_of(&ended);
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

    pub fn watcher_is_awake(&self) -> bool {
        let mut programs = self.processes.iter().map(|running| running.program);
        programs.any(|program| matches!(program, Program::Watcher(_)))
    }

    pub fn start(&mut self, program: Program) {
        let event = match program {
            Program::Prolog(id) => policy::Event::JobStarts(Some(job(id.0))),
            Program::Epilog(id) => policy::Event::JobEnds(Some(Job {
                exit: format!("{}:0", id.0 / 2 % 2),
                ..job(id.0)
            })),
            Program::StepStart(name) => {
                policy::Event::StepStarts(self.world.as_the_plugin_sees(name))
            }
            Program::StepEnd(name) => policy::Event::StepEnds(self.world.as_the_plugin_sees(name)),
            Program::Watcher(why) => policy::Event::WatcherWakes(why),
            Program::Repair(initiative) => policy::Event::Repair(initiative),
            Program::HealthCheck | Program::Operator => policy::Event::HealthCheck,
        };
        self.processes.push(Running {
            program,
            is_slow: self.world.one_in(4),
            process: Process::start(event),
            shadow: Shadow {
                began: self.world.now,
                ..Shadow::default()
            },
        });
    }

    pub fn kill_a_process(&mut self) -> bool {
        let Some(place) = self.world.dice.choice(0..self.processes.len()) else {
            return false;
        };
        let program = self.processes.remove(place).dies(&mut self.world);
        let world = &mut self.world;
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
            Program::Repair(_) => world.visit(Visit::RepairKilled),
            Program::Watcher(_) => world.watcher = None,
            Program::StepStart(_)
            | Program::StepEnd(_)
            | Program::HealthCheck
            | Program::Operator => {}
        }
        true
    }

    /// slurmd runs the health check as it starts.
    pub fn power_cycle(&mut self) {
        let world = &mut self.world;
        for running in self.processes.drain(..) {
            running.dies(world);
        }
        world.disk.boot(world.now);
        world.controller.jobs.clear();
        world.steps.clear();
        world.watcher = None;
        let now = world.now + Duration::from_secs(120);
        world.machine.boot(now);
        world.now = now + Duration::from_secs(60);
        self.start(Program::HealthCheck);
    }
}

impl World {
    fn hears_the_exit_of(&mut self, ended: &Running) {
        let Running {
            program,
            process,
            shadow,
            is_slow,
        } = ended;
        let has_failed = process.exit == Some(Exit::Fail);
        match *program {
            Program::Prolog(id) if has_failed => {
                self.visit(Visit::JobTurnedAway);
                self.visit_if(shadow.has_met_an_outage, Visit::JobTurnedAwayInAnOutage);
                self.visit_if(
                    self.machine.nvml_is_missing,
                    Visit::JobTurnedAwayByABlindProlog,
                );
                // A process that the node starves can miss any deadline.
                if !shadow.has_requeued && !shadow.has_met_an_outage && !is_slow {
                    self.referee
                        .fail(Promise::ARejectedJobIsRequeued, format!("job {id}"));
                }
                self.script_fails("Prolog error", ended);
                self.controller.move_job(id, Phase::Ended);
            }
            Program::Prolog(id) => {
                self.visit(Visit::JobStarted);
                self.referee.job_starts(&self.machine, shadow);
                self.controller.move_job(id, Phase::Running);
            }
            Program::Epilog(id) => {
                if has_failed {
                    self.script_fails("Epilog error", ended);
                }
                self.controller.jobs.retain(|job| job.0 != id);
            }
            Program::StepStart(name) => {
                for step in self.steps.iter_mut().filter(|step| step.name == name) {
                    step.has_begun = true;
                }
            }
            Program::Watcher(why) => self.watcher_has_decided(why, process),
            _ => {}
        }
    }

    fn script_fails(
        &mut self,
        reason: &str,
        Running {
            process, shadow, ..
        }: &Running,
    ) {
        // A failure that races with somebody else's change may go unrecorded, or be forgotten.
        let holds = self.disk.state().holds;
        let is_alone = self.controller.disturbed < shadow.began
            && holds
                .iter()
                .any(|hold| hold.serial <= process.state.last_serial);
        let author = if is_alone {
            Author::Gpuvet
        } else {
            Author::Unclear
        };
        self.referee.node_is_taken_out(shadow.began, reason);
        self.controller.script_fails(reason, author, self.now);
    }
}
