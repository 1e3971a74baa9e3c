//! All that the simulated processes share.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::Time;
use super::climate::Climate;
use super::controller::{Author, Controller, Health, Order};
use super::flaws::Flaw;
use super::machine::{Machine, Sight};
use super::referee::Referee;
use crate::model::config::{Allow, Config};
use crate::model::{Policy, Record, Release, Remedy, State};
use crate::policy::drain::Command;
use crate::policy::{self, Plan, Trigger};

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
}

pub struct World {
    pub now: Time,
    pub dice: Rng,
    pub climate: Climate,
    pub machine: Machine,
    pub controller: Controller,
    pub referee: Referee,
    /// gpuvet's saved state.
    pub disk: State,
    pub policy: Policy,
    pub allow: Allow,
    pub has_verify_command: bool,
    pub slurm_lock: Lock,
    pub repair_lock: Lock,
    pub repair_is_wanted: bool,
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
        Self {
            now: Duration::from_secs(3600),
            allow: allows[dice.usize(..allows.len())],
            has_verify_command: dice.bool(),
            dice,
            climate: climate.clone(),
            machine: Machine::default(),
            controller: Controller::default(),
            referee: Referee::default(),
            disk: State::default(),
            policy: Config::default().policy(),
            slurm_lock: Lock::default(),
            repair_lock: Lock::default(),
            repair_is_wanted: false,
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

    pub fn take_in(&mut self, sight: &Sight, trigger: &Trigger) -> Plan {
        let probe = sight.observation.hardware.as_ref().map(|seen| &seen.probe);
        let is_this_boot = self.disk.last_inspection.as_ref().map(|look| &look.boot)
            == Some(&sight.observation.now.boot);
        let is_stale = probe.is_some_and(|probe| probe.began < self.disk.last_probe);
        self.visit_if(is_this_boot && is_stale, Visit::StaleProbe);

        self.flaw_before_a_look(sight);
        let plan = policy::advance(
            &mut self.disk,
            &sight.observation,
            &self.policy,
            trigger,
            "n1",
        );
        self.flaw_after_a_look();
        self.note(&plan.records);

        let is_held = !self.disk.holds.is_empty();
        self.referee
            .look_saved(&mut self.machine, sight, is_held, self.now);
        if matches!(trigger, Trigger::JobStarts(_)) && !is_held {
            // This job goes on to the site's own prolog, which may fail in the same words.
            self.controller
                .blur_script_errors(Author::Gpuvet, Time::ZERO);
        }
        plan
    }

    pub fn note(&mut self, records: &[Record]) {
        for record in records {
            self.tell(format_args!("    {record}"));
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

    /// Returns whether the controller confirmed it.
    pub fn send(&mut self, order: Order) -> bool {
        match self.controller.health {
            Health::Up => return self.carry_out(&order),
            Health::Frozen => self.controller.backlog.push(order),
            Health::Down => {}
        }
        false
    }

    pub fn carry_out(&mut self, order: &Order) -> bool {
        self.referee.order_lands(&self.controller, order);
        let shown = self.controller.node.reason.clone();
        match &order.command {
            Command::Drain(reason) => {
                let is_a_script_error =
                    shown.is_some_and(|shown| shown.text.ends_with("log error"));
                self.visit_if(is_a_script_error, Visit::ScriptErrorTakenOver);
                self.visit(Visit::Drained);
                self.controller.drain(reason, Author::Gpuvet, self.now);
            }
            Command::Resume if shown.is_none() => return false,
            Command::Resume => {
                self.referee.node_is_resumed(&self.machine, order.asked);
                self.visit(Visit::Resumed);
                self.controller.resume(self.now);
            }
        }
        true
    }
}
