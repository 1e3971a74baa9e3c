//! The planner's rules, one at a time. `simulation` tests them all together.

mod drain;
mod holds;
mod ownership;
mod repair;

use std::time::Duration;

use jiff::Timestamp;

use super::drain::{Command, Outlook, reconcile};
use super::{Trigger, advance};
use crate::checks::CheckResults;
use crate::model::config::Config;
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
        let plan = advance(&mut self.state, observation, policy, &Trigger::Look, "n1");
        self.records.extend(plan.records);
    }

    fn reboot(&mut self) {
        self.later(0);
        self.observation.now.boot.0.push('+');
        self.observation.now.uptime = Default::default();
        self.later(60);
    }

    /// Returns the holds that are new.
    fn judge(&mut self, results: &CheckResults) -> Vec<Hold> {
        let look = super::holds::Look {
            now: &self.observation.now,
            hardware: None,
            policy: &self.policy,
            results,
            events: &[],
        };
        let mode = self.state.mode(&self.policy);
        super::holds::update(&mut self.state, &look, mode, &mut self.records)
    }

    fn reconcile(&mut self, outlook: &Outlook) -> Option<Command> {
        reconcile(&mut self.state, outlook, &mut self.records)
    }

    /// As the health check does, on an ordinary day.
    fn hears(&mut self, view: &NodeView) -> Option<Command> {
        self.reconcile(&outlook(view))
    }

    /// Drains the node and reads that back. Returns what Slurm then shows.
    fn drain(&mut self) -> NodeView {
        let Some(Command::Drain(reason)) = self.hears(&in_service()) else {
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
        controller: ControllerStart("first".into()),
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

fn outlook(view: &NodeView) -> Outlook<'_> {
    Outlook {
        view,
        serial_before: u64::MAX,
        was_held: false,
        budget_is_spent: false,
        may_resume: true,
        repair_is_running: false,
    }
}
