//! The model's executor: the real loop and the real decisions, in a made-up world.

use std::rc::Rc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::controller::{Health, Phase, Sent};
use super::flaws::Flaw;
use super::life::Program;
use super::machine::Sight;
use super::referee::Promise;
use super::world::{Visit, World};
use super::{NODE, Time, wall};
use crate::checks;
use crate::hooks::Executor;
use crate::model::{
    AccountedRun, ControllerStart, JobId, QueuedJob, Remedy, SiteReport, State, Uptime,
};
use crate::policy::{
    self, Action, ActionError, Answer, Decision, Event, Facts, LockName, Order, Question, Reply,
    SiteRun, Task,
};

/// What each call takes while the controller is slow.
const SLOW_CALL: Duration = Duration::from_secs(8);

/// The truth about one process, which the process itself does not know.
#[derive(Default)]
pub struct Shadow {
    pub began: Time,
    /// It is asleep, or in a slow call, until then.
    pub busy_until: Time,
    pub waits_for_lock_since: Option<Time>,
    pub locks: Vec<(LockName, Rc<()>)>,
    /// Its latest inspection, and when that was saved.
    pub sight: Sight,
    pub inspected: Time,
    /// What a probe could have read then, whether or not it made one.
    pub readable: Vec<Time>,
    /// When the controller last told it about the node.
    pub asked: Time,
    pub first_deadline: Option<Uptime>,
    pub first_start: Option<ControllerStart>,
    pub has_met_an_outage: bool,
    pub has_requeued: bool,
    pub has_probed: bool,
    pub site_reports: Vec<SiteReport>,
    pub has_failed_a_test: bool,
}

pub struct Simulated<'a> {
    pub world: &'a mut World,
    pub shadow: &'a mut Shadow,
    pub program: Program,
}

impl Executor for Simulated<'_> {
    fn decide(&mut self, event: &Event, task: &Task) -> Decision {
        self.flaw_before_reading();
        let saved = self.world.disk.state();
        let mut state = saved.clone();
        self.flaw_before_deciding(event, &mut state);

        let world = &*self.world;
        let is_a_repair = matches!(self.program, Program::Repair(_));
        let facts = Facts {
            node: NODE,
            config: &world.config,
            config_is_broken: false,
            now: world.machine.moment(world.now),
            clock: world.now.into(),
            zone: || TimeZone::UTC,
            repair_is_running: world.repair_lock.is_held() && !is_a_repair,
            in_job_cgroup: self.is_in_a_job(),
        };
        let mut decision = policy::decide(event, &state, task, &facts);
        self.world
            .witness(event, &saved, &decision, self.shadow, self.program);
        self.flaw_after_deciding(event, &saved, &mut decision.state);
        if decision.state != saved {
            self.world.disk.save(decision.state.clone(), self.world.now);
        }
        decision
    }

    fn perform(&mut self, action: Action, state: &State) -> Option<Answer> {
        self.world
            .tell(format_args!("{:?} {action:?}", self.program));
        let done = Answer::Done(Ok(()));
        Some(match action {
            Action::Probe(_) => self.probe(state),
            Action::Observe { .. } => self.observe(state),
            Action::Test(trials) => self.test_gpus(&trials),
            Action::Sleep(pause) => {
                self.shadow.busy_until = self.world.now + pause;
                done
            }
            Action::Lock { name, .. } => Answer::Done(self.lock(name)),
            Action::Ask { question, deadline } => self.ask(question, deadline),
            Action::Order { order, deadline } => Answer::Done(self.order(order, deadline)),
            Action::Page(holds) => {
                if self.is_in_a_job() {
                    self.world
                        .referee
                        .fail(Promise::EveryHoldIsPaged, "from inside a job".into());
                }
                self.world.visit(Visit::Paged);
                self.world.referee.paged.extend(holds);
                done
            }
            Action::StartRepair => {
                self.world.repair_is_wanted = true;
                done
            }
            Action::StartWatcher => {
                self.world.start_watcher();
                return None;
            }
            Action::WakeWatcher => {
                self.world.watcher.as_mut()?.is_called = true;
                return None;
            }
            Action::Run { command, .. } => {
                let works = match command == self.world.config.repair.reset_command {
                    true => self.reset(),
                    false => self.test(),
                };
                Answer::Done(
                    works
                        .then_some(())
                        .ok_or(ActionError::Failed("it exited 1".into())),
                )
            }
            Action::FindGpuHolders => Answer::GpuHolders(Vec::new()),
            Action::Kill(_) => done,
            Action::StartSiteChecks(runs) => {
                let pass = |run: SiteRun| SiteReport {
                    name: run.name,
                    began: self.world.machine.moment(self.world.now).uptime,
                    status: Ok(0),
                    first_line: String::new(),
                };
                self.shadow.site_reports = runs.into_iter().map(pass).collect();
                return None;
            }
            Action::AwaitSiteChecks => {
                Answer::SiteReports(std::mem::take(&mut self.shadow.site_reports))
            }
            Action::Unlock(name) => {
                self.shadow.locks.retain(|(held, _)| *held != name);
                return None;
            }
            Action::Say(_) | Action::Complain(_) | Action::Exit(_) => return None,
        })
    }
}

impl Simulated<'_> {
    fn is_in_a_job(&self) -> bool {
        match self.program {
            Program::StepStart(_) | Program::StepEnd(_) => true,
            Program::Prolog(_) | Program::Epilog(_) => self.world.scripts_run_in_job,
            Program::HealthCheck | Program::Watcher(_) | Program::Repair(_) | Program::Operator => {
                false
            }
        }
    }

    fn probe(&mut self, state: &State) -> Answer {
        let (machine, now) = (&self.world.machine, self.world.now);
        let mut hardware = match self.is_taken_on_trust(state) {
            true => machine.without_faults().probe(now),
            false => machine.probe(now),
        };
        checks::identify(&mut hardware, state);
        self.shadow.has_probed = true;
        self.shadow.readable = machine.readable_faults();
        self.shadow.sight = Sight {
            taken: now,
            probed: machine.readable_faults(),
            ..Sight::default()
        };
        self.shadow.sight.observation.hardware = Some(hardware.clone());
        Answer::Probe(Ok(Some(Rc::new((machine.moment(now), hardware)))))
    }

    fn observe(&mut self, state: &State) -> Answer {
        let (machine, shadow) = (&self.world.machine, &mut *self.shadow);
        if !std::mem::take(&mut shadow.has_probed) {
            shadow.readable = machine.readable_faults();
            shadow.sight = Sight {
                taken: self.world.now,
                ..Sight::default()
            };
        }
        let is_the_watcher = matches!(self.program, Program::Watcher(_));
        let watcher = self.world.watcher.as_mut().filter(|_| is_the_watcher);
        let cursor = watcher.as_ref().and_then(|watcher| watcher.cursor.clone());
        let state = State {
            cursor: cursor.or(state.cursor.clone()),
            last_inspection: state.last_inspection.clone(),
            ..State::default()
        };
        machine.read_log(&state, &mut shadow.sight, self.world.now);
        if let Some(watcher) = watcher {
            watcher.cursor = Some(shadow.sight.observation.log.end.clone());
        }
        Answer::Observation(Ok(Rc::new(shadow.sight.observation.clone())))
    }

    fn lock(&mut self, name: LockName) -> Reply<()> {
        self.shadow.waits_for_lock_since = None;
        let taken = match self.world.lock(name) {
            Some(lock) => lock.try_take(),
            None => Some(Rc::default()),
        };
        self.shadow
            .locks
            .push((name, taken.ok_or(ActionError::Refused("busy".into()))?));
        Ok(())
    }

    /// Whether Slurm can be reached at all, and then whether its answer comes in time.
    fn call(&mut self, deadline: Uptime) -> Reply<Reply<()>> {
        let deadline = self.flawed_deadline(deadline).since_boot();
        let (controller, now) = (&self.world.controller, self.world.now);
        let timed_out = || ActionError::Failed("timed out".into());
        self.shadow.has_met_an_outage |= !controller.is_up();
        if now >= deadline || controller.health == Health::Down {
            return Err(timed_out());
        }
        let answered = if controller.is_slow {
            now + SLOW_CALL
        } else {
            now
        };
        self.shadow.busy_until = answered.min(deadline);
        let is_in_time = controller.is_up() && answered < deadline;
        self.world
            .visit_if(controller.is_up() && !is_in_time, Visit::SlowCallTimedOut);
        Ok(is_in_time.then_some(()).ok_or_else(timed_out))
    }

    fn ask(&mut self, question: Question, deadline: Uptime) -> Answer {
        if question == Question::GpusAreExclusive {
            return Answer::GpusAreExclusive(false);
        }
        let reply = self.call(deadline).flatten();
        let (controller, now) = (&self.world.controller, self.world.now);
        let phase = |id| {
            controller
                .jobs
                .iter()
                .find(|job| job.0 == id)
                .map(|job| job.1)
        };
        let is_running = |id| phase(id).is_some_and(|phase| phase <= Phase::Running);
        match question {
            Question::ControllerStart => {
                Answer::ControllerStart(reply.map(|()| self.flawed_start()))
            }
            Question::Node => {
                self.shadow.asked = now;
                Answer::Node(reply.map(|()| controller.view()))
            }
            Question::NodeText(_) => {
                Answer::NodeText(reply.map(|()| Some(controller.node_comment.clone())))
            }
            Question::Cluster => Answer::Cluster(reply.map(|()| controller.cluster(now))),
            Question::JobsOnNode => {
                let jobs = controller.jobs.iter().map(|job| job.0.to_string());
                let listed = jobs.filter(|_| !self.world.has_flaw(Flaw::ARepairIgnoresJobs));
                Answer::JobsOnNode(reply.map(|()| listed.collect()))
            }
            Question::JobNumbersOnNode => {
                let jobs = controller.jobs.iter().map(|job| job.0);
                Answer::JobNumbersOnNode(reply.map(|()| jobs.collect()))
            }
            Question::Job(id) => Answer::Job(reply.map(|()| {
                Some(QueuedJob {
                    number: id.to_string(),
                    name: id.to_string(),
                    state: if is_running(id) {
                        "RUNNING"
                    } else {
                        "COMPLETING"
                    }
                    .into(),
                    ..QueuedJob::default()
                })
            })),
            Question::LiveComment(job) => {
                let comment = controller.live_comments.get(&job.name).cloned();
                Answer::LiveComment(reply.map(|()| comment.unwrap_or_default()))
            }
            Question::RunningSteps(job) => {
                Answer::RunningSteps(reply.map(|()| self.world.running_steps(&job.name)))
            }
            Question::HasAccountedSteps(_) => Answer::HasAccountedSteps(reply.map(|()| None)),
            Question::AccountedRuns(id) => Answer::AccountedRuns(reply.map(|()| {
                Some(vec![AccountedRun {
                    number: id.to_string(),
                    end: (!is_running(id)).then(|| wall(now)),
                    comment: controller.comments.get(&id).cloned().unwrap_or_default(),
                    ..AccountedRun::default()
                }])
            })),
            Question::GpusAreExclusive => unreachable!("answered above"),
        }
    }

    /// An order that times out may take effect all the same.
    fn order(&mut self, order: Order, deadline: Uptime) -> Reply<()> {
        let answer = self.call(deadline)?;
        let (world, asked) = (&mut *self.world, self.shadow.asked);
        if let Order::Drain(reason) = &order {
            world.referee.node_is_taken_out(self.shadow.began, reason);
            let is_the_watcher = matches!(self.program, Program::Watcher(_));
            world.visit_if(is_the_watcher, Visit::DrainedByTheWatcher);
        }
        match order {
            Order::Drain(_) | Order::Resume => world.send(Sent { order, asked })?,
            _ if !world.controller.is_up() => {}
            Order::Reboot => world.controller.request_reboot(false, world.now),
            Order::Publish(_, text) => {
                world.controller.publish(text, world.now);
                world.visit(Visit::Published);
            }
            Order::Requeue(_) => self.shadow.has_requeued = true,
            Order::SetAccountedComment(run, text) => {
                let job: JobId = run.number.parse().expect("a job's number");
                world.controller.comments.insert(job, text);
                world.visit(Visit::Commented);
            }
            Order::SetLiveComment(job, text) => {
                world.controller.live_comments.insert(job.name, text);
            }
            Order::Cancel(name) => world.cancel(&name),
            Order::Tell(..) => {}
        }
        answer
    }

    fn reset(&mut self) -> bool {
        let world = &mut *self.world;
        world
            .referee
            .gpus_are_reset(&world.controller, self.shadow.asked);
        world.referee.may_linger = true;
        let works = !world.one_in(10);
        if works {
            world.machine.reset();
        }
        works
    }

    fn test(&self) -> bool {
        let mut faults = self.world.machine.faults.iter();
        faults.all(|fault| fault.cure == Remedy::Wait)
    }
}
