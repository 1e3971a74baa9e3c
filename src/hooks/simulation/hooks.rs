//! The hooks, in the order in which `src/hooks` and `src/act` call the planner.
//!
//! Each `.await` is a place where anything else may happen, or the process may be killed.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use super::controller::{Author, Order, Phase};
use super::flaws::Flaw;
use super::referee::PrologFacts;
use super::world::{Visit, World};
use super::{BUDGET, Time, wall};
use crate::checks;
use crate::model::{GpuRequest, JobId, JobScript, Mode, NodeView, Record, State};
use crate::policy::drain::{self, Command, DrainOwner, MOST_ROUNDS, Outlook, Role};
use crate::policy::repair::Step;
use crate::policy::{Job, Plan, Trigger, budget};

/// One run of one of gpuvet's programs.
pub struct Process {
    world: Rc<RefCell<World>>,
    name: String,
    pub began: Time,
    /// As of its last read or update, so other processes may know better.
    pub state: State,
    /// What a probe could have read at its last look.
    readable: Vec<Time>,
}

fn job(id: JobId) -> Job {
    Job {
        id,
        restarts: 0,
        gpus: GpuRequest {
            positions: vec![id.0 % 2],
            ..GpuRequest::default()
        },
        wants_requeue: false,
    }
}

impl Process {
    pub fn start(world: &Rc<RefCell<World>>, name: String) -> Self {
        let World { now, disk, .. } = &*world.borrow();
        Self {
            world: Rc::clone(world),
            name,
            began: *now,
            state: disk.clone(),
            readable: Vec::new(),
        }
    }

    /// Without giving way.
    pub fn at_once<T>(&self, action: impl FnOnce(&mut World) -> T) -> T {
        action(&mut self.world.borrow_mut())
    }

    /// One indivisible action, after others have had their chance.
    pub async fn act<T>(&self, what: &str, action: impl FnOnce(&mut World) -> T) -> T {
        let mut has_given_way = false;
        poll_fn(|_| match std::mem::replace(&mut has_given_way, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
        self.at_once(|world| {
            world.tell(format_args!("{} {what}", self.name));
            action(world)
        })
    }

    /// An action under the state's lock, which also reads the state afresh.
    pub async fn update<T>(&mut self, what: &str, change: impl FnOnce(&mut World) -> T) -> T {
        let result = self.act(what, change).await;
        self.state.clone_from(&self.world.borrow().disk);
        result
    }

    pub async fn record(&mut self, what: &str, change: impl FnOnce(&mut State) -> Vec<Record>) {
        self.update(what, |world| {
            let records = change(&mut world.disk);
            world.note(&records);
        })
        .await;
    }

    pub fn is_enforcing(&self) -> bool {
        self.at_once(|world| self.state.mode(&world.policy) == Mode::Enforce)
    }

    fn may_probe(&self) -> bool {
        self.state.holds.is_empty() || !self.at_once(|world| world.repair_lock.is_held())
    }

    pub async fn look(&mut self, with_probe: bool, trigger: &Trigger) -> Plan {
        let observe = |world: &mut World| {
            let sight = world.machine.observe(&self.state, with_probe, world.now);
            (sight, world.machine.readable_faults())
        };
        let (mut sight, readable) = self.act("looks", observe).await;
        self.readable = readable;
        if let Some(hardware) = &mut sight.observation.hardware {
            checks::identify(hardware, &self.state);
        }
        self.update("saves its look", |world| world.take_in(&sight, trigger))
            .await
    }

    /// The controller's start is read on both sides, since it is not part of the answer itself.
    pub async fn ask(&self) -> Option<(NodeView, Time)> {
        let start = |world: &mut World| world.controller.start();
        let view = |world: &mut World| Some((world.controller.view()?, world.now));
        let is_careless =
            self.at_once(|world| world.has_flaw(Flaw::ARestartDuringTheQuestionIsMissed));
        loop {
            let before = self.act("asks when slurmctld started", start).await?;
            let (mut view, asked) = self.act("asks about the node", view).await?;
            view.controller = self.act("asks when slurmctld started", start).await?;
            if view.controller == before || is_careless {
                return Some((view, asked));
            }
        }
    }

    pub async fn enforce(&mut self, role: Role) -> Option<NodeView> {
        if self.state.holds.is_empty() && (role == Role::JobHook || self.state.our_drain.is_empty())
        {
            return None;
        }
        let _turn = self.take_turn().await?;
        for round in 1.. {
            let serial_before = self.state.last_serial;
            let (view, asked) = self.ask().await?;
            let outlook = Outlook {
                view: &view,
                serial_before,
                was_held: !self.state.holds.is_empty(),
                budget_is_spent: drain::needs_budget(&self.state, &view)
                    && self.budget_is_spent().await,
                may_resume: role != Role::JobHook,
                repair_is_running: role != Role::Repair
                    && self.at_once(|world| world.repair_lock.is_held()),
            };
            let command = self.update("plans", |world| reconcile(world, outlook));
            let Some(command) = command.await.filter(|_| round <= MOST_ROUNDS) else {
                return Some(view);
            };
            let what = format!("sends {command:?}");
            let send = |world: &mut World| {
                if let Command::Drain(reason) = &command {
                    world.referee.node_is_taken_out(self.began, reason);
                }
                world.send(Order { command, asked })
            };
            if !self.act(&what, send).await {
                break;
            }
            self.update("records that", |_| {}).await;
        }
        None
    }

    /// `None` if the deadline passes first.
    async fn take_turn(&self) -> Option<Rc<()>> {
        for _ in 0..20 {
            let take = |world: &mut World| match world.has_flaw(Flaw::HooksDoNotTakeTurns) {
                true => Some(Rc::default()),
                false => world.slurm_lock.try_take(),
            };
            if let Some(turn) = self.act("wants its turn", take).await {
                return Some(turn);
            }
        }
        None
    }

    async fn budget_is_spent(&self) -> bool {
        let count = |world: &mut World| {
            let cluster = world.controller.cluster(world.now);
            cluster.is_some_and(|cluster| budget::is_spent(&cluster, BUDGET, wall(world.now)))
        };
        self.act("counts drains", count).await
    }

    pub async fn prolog(mut self, id: JobId) {
        let mut with_probe = self.may_probe();
        let (view, looked) = loop {
            self.look(with_probe, &Trigger::JobStarts(job(id))).await;
            let looked = self.at_once(|world| world.now);
            let view = match self.is_enforcing() {
                true => self.enforce(Role::JobHook).await,
                false => None,
            };
            if with_probe || self.is_held() {
                break (view, looked);
            }
            with_probe = true;
        };
        if self.is_held() {
            self.act("requeues its job", |world| {
                let is_blind = world.machine.nvml_is_missing;
                world.visit(Visit::JobTurnedAway);
                world.visit_if(view.is_none(), Visit::JobTurnedAwayInAnOutage);
                world.visit_if(is_blind, Visit::JobTurnedAwayByABlindProlog);
            })
            .await;
            self.exit_1(JobScript::Prolog, view).await;
            return self.at_once(|world| world.controller.move_job(id, Phase::Ended));
        }
        let facts = PrologFacts {
            began: self.began,
            looked,
            readable: self.readable.clone(),
        };
        self.act("lets its job start", |world| {
            world.visit(Visit::JobStarted);
            world.referee.job_starts(&world.machine, &facts);
            world.controller.move_job(id, Phase::Running);
        })
        .await;
    }

    pub async fn epilog(mut self, id: JobId) {
        self.look(self.may_probe(), &Trigger::JobEnds(job(id)))
            .await;
        if self.is_enforcing() {
            let view = self.enforce(Role::JobHook).await;
            if self.is_held() {
                self.exit_1(JobScript::Epilog, view).await;
            }
        }
        self.at_once(|world| world.controller.jobs.retain(|job| job.0 != id));
    }

    fn is_held(&self) -> bool {
        self.is_enforcing() && self.state.blocks_jobs()
    }

    async fn exit_1(&mut self, script: JobScript, view: Option<NodeView>) {
        if view.is_none_or(|view| drain::standing(&self.state, &view) != DrainOwner::SomebodyElse) {
            self.update("owns its failure", |world| own_failure(world, script))
                .await;
        }
        self.act("exits 1", |world| {
            // A failure that races with somebody else's change may go unrecorded, or be forgotten.
            let is_alone = world.controller.disturbed < self.began
                && world
                    .disk
                    .holds
                    .iter()
                    .any(|hold| hold.serial <= self.state.last_serial);
            let author = if is_alone {
                Author::Gpuvet
            } else {
                Author::Unclear
            };
            let reason = format!("{script:?} error");
            world.referee.node_is_taken_out(self.began, &reason);
            world.controller.script_fails(&reason, author, world.now);
        })
        .await;
    }

    /// What the plugin runs at the end of a job's step.
    pub async fn step(mut self) {
        self.look(false, &Trigger::Look).await;
        let is_unannounced = self.state.holds.iter().any(|hold| hold.shown_by.is_none());
        if is_unannounced && self.is_enforcing() {
            self.enforce(Role::JobHook).await;
        }
    }

    pub async fn health_check(mut self) {
        let plan = self.look(self.may_probe(), &Trigger::Look).await;
        if !self.is_enforcing() {
            return;
        }
        let role = match plan.results.saw_enough() {
            true => Role::HealthCheck,
            false => Role::JobHook,
        };
        let Some(view) = self.enforce(role).await else {
            return;
        };
        let is_ready = match self.next_repair_step(Some(&view)) {
            _ if self.at_once(|world| world.repair_lock.is_held()) => false,
            Step::Verify(_) => true,
            Step::Begin(method) => self.clearance(method, true).await.is_some(),
            Step::AwaitReboot | Step::Nothing => false,
        };
        self.at_once(|world| world.repair_is_wanted |= is_ready);
    }
}

fn reconcile(world: &mut World, outlook: Outlook) -> Option<Command> {
    let is_held = !world.disk.holds.is_empty();
    let is_foreign = world.controller.author() == Some(Author::Somebody);
    world.visit_if(is_held && is_foreign, Visit::HoldBehindAForeignReason);
    world
        .referee
        .budget_answered(outlook.budget_is_spent, world.now);

    let mut view = outlook.view.clone();
    let mut serial_before = outlook.serial_before;
    world.flaw_before_reconciling(&mut view, &mut serial_before);
    let outlook = Outlook {
        view: &view,
        serial_before,
        ..outlook
    };
    let mut records = Vec::new();
    let command = drain::reconcile(&mut world.disk, &outlook, &mut records);
    world.flaw_after_reconciling(&view);
    world.note(&records);
    command
}

fn own_failure(world: &mut World, script: JobScript) {
    if !world.has_flaw(Flaw::AnExit1IsNotRecorded) {
        drain::claim_failed_hook(&mut world.disk, script, wall(world.now));
    }
    world.last_exit_1 = Some(world.now);
    let allowing_for_skew = world.now - Time::from_secs(5);
    world
        .controller
        .blur_script_errors(Author::Somebody, allowing_for_skew);
}
