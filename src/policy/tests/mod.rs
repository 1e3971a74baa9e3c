//! The core's rules, one at a time. `hooks::simulation` tests them all together.

mod drain;
mod holds;
mod ownership;
mod repair;

use std::time::Duration;

use jiff::Timestamp;

use super::inspection::take_in;
use super::runs::Trigger;
use super::{Action, Answer, Event, Facts, Order, Question, Task, decide};
use crate::checks::CheckResults;
use crate::model::config::{Budget, Config};
use crate::model::{
    ControllerStart, Drain, Finding, Hold, NodeView, Observation, Outage, Policy, Record, Release,
    Remedy, Signal, State, Symptom,
};
use crate::testing::gpu_id;

const HOUR: u64 = 3600;

/// A node whose checks say whatever the test wants.
struct Node {
    state: State,
    policy: Policy,
    observation: Observation,
    records: Vec<Record>,
}

impl Node {
    fn new() -> Self {
        Self {
            state: State::default(),
            policy: Config::default().policy(),
            observation: Observation::default(),
            records: Vec::new(),
        }
    }

    fn with(finding: Finding) -> Self {
        let mut node = Self::new();
        node.judge(&finds(finding));
        node
    }

    fn later(&mut self, seconds: u64) {
        let (now, time) = (&mut self.observation.now, Duration::from_secs(seconds));
        now.uptime = (now.uptime.since_boot() + time).into();
        now.wall += time;
        let (observation, policy) = (&self.observation, &self.policy);
        let (_, records) = take_in(&mut self.state, observation, policy, &Trigger::NoJob, "n1");
        self.records.extend(records);
    }

    fn reboot(&mut self) {
        self.later(0);
        self.observation.now.boot.0.push('+');
        self.observation.now.uptime = Default::default();
        self.later(60);
    }

    /// Returns the holds that are new.
    fn judge(&mut self, results: &CheckResults) -> Vec<Hold> {
        let seen = super::holds::Inspection {
            now: &self.observation.now,
            hardware: None,
            policy: &self.policy,
            results,
            events: &[],
        };
        super::holds::update(&mut self.state, &seen, &mut self.records)
    }

    fn turns_jobs_away(&self) -> bool {
        self.state.turns_jobs_away(&self.policy)
    }

    /// Lets a health check ask about the node, and returns its first order.
    fn reconcile(&mut self, scene: &Scene) -> Option<Order> {
        let mut config = Config::default();
        config.repair.resume = scene.may_resume;
        config.drain.budget = Budget::Nodes(usize::from(!scene.budget_is_spent));
        let facts = Facts {
            node: "n1",
            config: &config,
            config_is_broken: false,
            now: self.observation.now.clone(),
            clock: self.observation.now.uptime,
            zone: || jiff::tz::TimeZone::UTC,
            repair_is_running: scene.repair_is_running,
            in_job_cgroup: false,
        };
        let (mut event, mut task) = (Event::Status, Task::default());
        loop {
            let mut decision = decide(&event, &self.state, &task, &facts);
            (self.state, task) = (decision.state, decision.task);
            self.records.extend(decision.records);
            event = Event::Answer(match decision.actions.pop()? {
                Action::Observe { .. } => {
                    Answer::Observation(Err(super::ActionError::Failed("no log".into())))
                }
                Action::Lock { .. } => Answer::Done(Ok(())),
                Action::Ask {
                    question: Question::ControllerStart,
                    ..
                } => Answer::ControllerStart(Ok(ControllerStart(scene.controller.into()))),
                Action::Ask {
                    question: Question::Node,
                    ..
                } => {
                    (scene.meanwhile)(self);
                    Answer::Node(Ok(scene.view.clone()))
                }
                Action::Ask {
                    question: Question::Cluster,
                    ..
                } => Answer::Cluster(Ok(Vec::new())),
                Action::Order { order, .. } => return Some(order),
                _ => return None,
            });
        }
    }

    /// As the health check does, on an ordinary day.
    fn hears(&mut self, view: &NodeView) -> Option<Order> {
        self.reconcile(&scene(view))
    }

    /// Drains the node and reads that back. Returns what Slurm then shows.
    fn drain(&mut self) -> NodeView {
        let Some(Order::Drain(reason)) = self.hears(&in_service()) else {
            panic!("no drain for {:?}", self.state.holds);
        };
        let view = out(&reason);
        assert_eq!(self.hears(&view), None);
        view
    }

    fn remedies(&self) -> Vec<Remedy> {
        let holds = self.state.holds.iter();
        holds.map(|hold| hold.drain.remedy).collect()
    }

    fn releases(&self) -> Vec<Release> {
        let why = |record: &Record| match record {
            Record::Released { why, .. } => Some(*why),
            _ => None,
        };
        self.records.iter().filter_map(why).collect()
    }
}

fn fault(signal: Signal, gpu: u8, drain: Drain) -> Finding {
    Finding {
        symptom: Symptom {
            signal,
            site_check: None,
            gpu: Some(gpu_id(gpu)),
            summary: "is bad".into(),
            detail: None,
            logged: None,
        },
        drain: Some(drain),
    }
}

fn dead_link(gpu: u8) -> Finding {
    fault(Signal::Links, gpu, Drain::live(Remedy::Reset))
}

fn logged(remedy: Remedy) -> Finding {
    fault(Signal::KernelLog, 0, Drain::event(remedy))
}

fn finds(finding: Finding) -> CheckResults {
    CheckResults {
        findings: vec![finding],
        probed: true,
        ..CheckResults::default()
    }
}

fn reads_well(signal: Signal, gpu: u8) -> CheckResults {
    CheckResults {
        fit: vec![(signal, Some(gpu_id(gpu)))],
        probed: true,
        ..CheckResults::default()
    }
}

fn in_service() -> NodeView {
    NodeView {
        outage: None,
        completing: false,
        rebooting: false,
    }
}

fn out(reason: &str) -> NodeView {
    NodeView {
        outage: Some(Outage {
            reason: reason.into(),
            since: Some(Timestamp::UNIX_EPOCH),
        }),
        ..in_service()
    }
}

/// What a health check meets.
struct Scene<'a> {
    view: &'a NodeView,
    controller: &'a str,
    budget_is_spent: bool,
    may_resume: bool,
    repair_is_running: bool,
    /// What another hook does while the answer is on its way.
    meanwhile: fn(&mut Node),
}

fn scene(view: &NodeView) -> Scene<'_> {
    Scene {
        view,
        controller: "first",
        budget_is_spent: false,
        may_resume: true,
        repair_is_running: false,
        meanwhile: |_| {},
    }
}
