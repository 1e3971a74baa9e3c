//! All that the simulated processes share.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::climate::Climate;
use super::controller::{Author, Controller, Health, Sent};
use super::disk::{Disk, Mount};
use super::executor::Shadow;
use super::flaws::Flaw;
use super::life::Program;
use super::machine::Machine;
use super::referee::Referee;
use super::steps::Step;
use super::watcher::Watcher;
use super::{BUDGET, SITES_COMMENT, Time};
use crate::model::config::{Allow, CommandLine, Config, TestMoment};
use crate::model::{Cause, Hold, Mode, Record, Release, Remedy, State};
use crate::policy::{ActionError, Answer, Decision, Event, LockName, Order, Reply};

/// A file lock. It is free again when its holder ends or is killed.
#[derive(Default)]
pub struct Lock(Rc<()>);

impl Lock {
    pub fn is_held(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }

    pub fn try_take(&self) -> Option<Rc<()>> {
        (!self.is_held()).then(|| Rc::clone(&self.0))
    }
}

/// The states that a run must reach for its success to mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Visit {
    JobStarted,
    JobTurnedAway,
    JobTurnedAwayInAnOutage,
    JobTurnedAwayByABlindProlog,
    Drained,
    Resumed,
    DrainLost,
    ResumeLost,
    CommandLandedLate,
    HoldBehindAForeignReason,
    ScriptErrorTakenOver,
    ProcessKilled,
    RepairKilled,
    StaleProbe,
    Storm,
    HeldInDryRun,
    EscalatedToService,
    RepairSucceeded,
    RepairFailed,
    EndedByAGoodReading,
    EndedByAReset,
    EndedByAReboot,
    EndedByAReplacement,
    EndedByAResume,
    EndedByClearing,
    ReturnedToService,
    Paged,
    Commented,
    Published,
    SlowCallTimedOut,
    RequeuedBeforeItsTurn,
    HeldOnABadDisk,
    CopiesMerged,
    StepStopped,
    TestFailedOnce,
    TestFailedAgain,
    RepairWasTested,
    DrainedByTheWatcher,
}

pub struct World {
    pub now: Time,
    pub dice: Rng,
    pub climate: Climate,
    pub machine: Machine,
    pub controller: Controller,
    pub referee: Referee,
    pub disk: Disk,
    pub config: Config,
    /// `PrologFlags=RunInJob`.
    pub scripts_run_in_job: bool,
    pub slurm_lock: Lock,
    pub repair_lock: Lock,
    pub rescue_lock: Lock,
    pub test_lock: Lock,
    pub repair_is_wanted: bool,
    pub watcher: Option<Watcher>,
    pub steps: Vec<Step>,
    /// Something has happened that would hardly last until the promise about it is judged.
    pub calms_down_soon: bool,
    pub last_exit_1: Option<Time>,
    pub flaw: Option<Flaw>,
    pub visits: BTreeMap<Visit, u64>,
    /// Kept only when a failure is replayed.
    pub story: Option<Vec<String>>,
}

impl World {
    pub fn new(seed: u64, climate: &Climate, flaw: Option<Flaw>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let allows = [Allow::None, Allow::Reset, Allow::Reboot, Allow::Reboot];
        let command = |program: &str| CommandLine {
            program: program.into(),
            arguments: Vec::new(),
        };
        let mut config = Config::default();
        config.timeouts.slurm = Duration::from_secs(60);
        config.drain.budget = BUDGET;
        config.drain.command = Some(command("/page"));
        config.repair.allow = allows[dice.usize(..allows.len())];
        config.jobs.stop_grace = Duration::from_millis([0, 300, 300, 10_000][dice.usize(..4)]);
        config.jobs.watch = dice.u8(..4) != 0;
        config.repair.verify_command = dice.bool().then(|| command("/verify"));
        if climate.tests_gpus {
            config.test.when = vec![
                TestMoment::Prolog,
                TestMoment::FailedJob,
                TestMoment::Repair,
            ];
        }
        Self {
            now: Duration::from_secs(3600),
            config,
            scripts_run_in_job: dice.u8(..4) == 0,
            dice,
            climate: climate.clone(),
            machine: Machine::default(),
            controller: Controller::with_comment(SITES_COMMENT),
            referee: Referee::default(),
            disk: Disk::default(),
            slurm_lock: Lock::default(),
            repair_lock: Lock::default(),
            rescue_lock: Lock::default(),
            test_lock: Lock::default(),
            repair_is_wanted: false,
            watcher: None,
            steps: Vec::new(),
            calms_down_soon: false,
            last_exit_1: None,
            flaw,
            visits: BTreeMap::new(),
            story: None,
        }
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.dice.u32(..count) == 0
    }

    pub fn has_flaw(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    pub fn visit_if(&mut self, is_reached: bool, visit: Visit) {
        *self.visits.entry(visit).or_default() += u64::from(is_reached);
    }

    pub fn visit(&mut self, visit: Visit) {
        self.visit_if(true, visit);
    }

    pub fn tell(&mut self, what: std::fmt::Arguments) {
        if let Some(story) = &mut self.story {
            story.push(format!("{:10.3}  {what}", self.now.as_secs_f64()));
        }
    }

    /// `None` for a lock that nobody ever has to wait for.
    pub fn lock(&self, name: LockName) -> Option<&Lock> {
        match name {
            LockName::Turn if !self.has_flaw(Flaw::HooksDoNotTakeTurns) => Some(&self.slurm_lock),
            LockName::Repair => Some(&self.repair_lock),
            LockName::Test => Some(&self.test_lock),
            LockName::Rescue => Some(&self.rescue_lock),
            LockName::Turn | LockName::DrainCommand => None,
        }
    }

    /// Tells the referee what a decision, which is about to be saved, has taken in.
    pub fn witness(
        &mut self,
        event: &Event,
        before: &State,
        decision: &Decision,
        shadow: &mut Shadow,
        program: Program,
    ) {
        let after = &decision.state;
        let is_held = !after.holds.is_empty();
        self.note(&decision.records, before.mode(&self.config.policy()));
        self.visit_if(
            is_held && self.disk.home.mount != Mount::Sound,
            Visit::HeldOnABadDisk,
        );
        let is_foreign = self.controller.author() == Some(Author::Somebody);
        match event {
            Event::Answer(Answer::Observation(Ok(seen))) => {
                let is_this_boot = before
                    .last_inspection
                    .as_ref()
                    .is_some_and(|last| last.boot == seen.now.boot);
                let is_stale = seen
                    .hardware
                    .as_ref()
                    .is_some_and(|seen| seen.probe.began < before.last_probe);
                self.visit_if(is_this_boot && is_stale, Visit::StaleProbe);
                shadow.inspected = self.now;
                self.referee
                    .look_saved(&mut self.machine, &shadow.sight, is_held, self.now);
                if matches!(program, Program::Prolog(_)) && !is_held {
                    // This job goes on to the site's own prolog, which may fail in the same words.
                    self.controller
                        .blur_script_errors(Author::Gpuvet, Time::ZERO);
                }
            }
            Event::Answer(Answer::Cluster(cluster)) => {
                let others = cluster.as_ref().map_or(0, |nodes| nodes.len() - 1);
                self.referee
                    .budget_answered(others >= BUDGET.nodes(others), self.now);
            }
            Event::Answer(Answer::Node(Ok(_))) => {
                self.visit_if(is_held && is_foreign, Visit::HoldBehindAForeignReason);
            }
            _ => {}
        }
        let is_graver = |new: &Hold| {
            let mut earlier = before.holds.iter();
            earlier.any(|old| {
                old.symptom.is_the_same_fault(&new.symptom) && old.drain.remedy < new.drain.remedy
            })
        };
        self.calms_down_soon |= after.holds.iter().any(is_graver) && self.one_in(4);
        let last_exit = |state: &State| state.our_drain.failed_hooks.last().copied();
        if last_exit(after).is_some() && last_exit(after) != last_exit(before) {
            self.last_exit_1 = Some(self.now);
            let allowing_for_skew = self.now - Time::from_secs(5);
            self.controller
                .blur_script_errors(Author::Somebody, allowing_for_skew);
        }
    }

    fn note(&mut self, records: &[Record], mode: Mode) {
        for record in records {
            self.tell(format_args!("    {record}"));
            match record {
                Record::RepairBegan { .. } => self.referee.may_linger = true,
                Record::Released {
                    hold,
                    dry_run: false,
                    ..
                } => {
                    let paged = &mut self.referee.paged;
                    paged.retain(|paged| !paged.symptom.is_the_same_fault(&hold.symptom));
                }
                Record::RunEnded {
                    run,
                    cause: Cause::Hardware,
                } if mode == Mode::Enforce => {
                    self.referee.victims.push(run.job);
                }
                _ => {}
            }
            self.visit(match record {
                Record::Held { dry_run: true, .. } => Visit::HeldInDryRun,
                Record::Held { hold, .. }
                    if hold.drain.remedy == Remedy::Service
                        && hold.symptom.summary.contains("third time") =>
                {
                    Visit::EscalatedToService
                }
                Record::Released {
                    why,
                    dry_run: false,
                    ..
                } => match why {
                    Release::GoodReading => Visit::EndedByAGoodReading,
                    Release::Reset => Visit::EndedByAReset,
                    Release::Rebooted => Visit::EndedByAReboot,
                    Release::Replaced => Visit::EndedByAReplacement,
                    Release::Resumed => Visit::EndedByAResume,
                    Release::Cleared => Visit::EndedByClearing,
                    Release::CheckDisabled | Release::DryRunEnded => continue,
                },
                Record::Storm { .. } => Visit::Storm,
                Record::RepairEnded { failure: None, .. } => Visit::RepairSucceeded,
                Record::RepairEnded { .. } => Visit::RepairFailed,
                _ => continue,
            });
        }
    }

    /// A drain or a resume. A frozen controller keeps it for later.
    pub fn send(&mut self, sent: Sent) -> Reply<()> {
        if self.controller.health == Health::Frozen {
            self.controller.backlog.push(sent);
            return Ok(());
        }
        self.carry_out(&sent)
    }

    pub fn carry_out(&mut self, sent: &Sent) -> Reply<()> {
        self.referee.order_lands(&self.controller, sent);
        let shown = self.controller.node.reason.clone();
        if let Order::Drain(reason) = &sent.order {
            let is_a_script_error = shown.is_some_and(|shown| shown.text.ends_with("log error"));
            self.visit_if(is_a_script_error, Visit::ScriptErrorTakenOver);
            self.visit(Visit::Drained);
            self.controller.drain(reason, Author::Gpuvet, self.now);
            return Ok(());
        }
        shown.ok_or(ActionError::Refused("the node is not drained".into()))?;
        self.referee.node_is_resumed(&self.machine, sent.asked);
        self.visit(Visit::Resumed);
        self.controller.resume(self.now);
        Ok(())
    }
}
