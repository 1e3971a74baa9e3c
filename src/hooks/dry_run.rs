//! The executor that changes nothing. It asks the real machine and the real Slurm, keeps the state in
//! memory, and notes each order in place of giving it.

use super::{Executor, Real};
use crate::model::config::Config;
use crate::model::{NodeView, Outage, QueuedJob, State};
use crate::policy::{
    self, Action, ActionError, Answer, Decision, Event, Exit, LockName, Order, Question, Task,
};

pub struct DryRun<'a> {
    real: Real<'a>,
    state: State,
    /// What would have been done, in order.
    pub withheld: Vec<Action>,
    pub complaints: Vec<String>,
    /// What the orders withheld so far would have made of the node's drain.
    outage: Option<Option<Outage>>,
    is_aloud: bool,
    is_a_repair: bool,
}

impl<'a> DryRun<'a> {
    pub fn new(node: &'a str, config: &'a Config) -> Self {
        Self::of(Real::new(node, config, |_| {}))
    }

    pub fn of(mut real: Real<'a>) -> Self {
        Self {
            state: real.store.read(),
            real,
            withheld: Vec::new(),
            complaints: Vec::new(),
            outage: None,
            is_aloud: false,
            is_a_repair: false,
        }
    }

    /// Passes on what the decisions have to say, for work that takes long.
    pub fn aloud(self) -> Self {
        Self {
            is_aloud: true,
            ..self
        }
    }

    /// What would have been done, in words that follow "would".
    pub fn steps(&self) -> Vec<String> {
        let node = self.real.node;
        let describe = |action: &Action| {
            Some(match action {
                Action::Page(_) => "start drain.command".into(),
                Action::StartRepair => "start a repair".into(),
                Action::Kill(victim) => format!("kill pid {}", victim.pid),
                Action::Test(_) => "run the full GPU test".into(),
                Action::Run { command, .. } => format!("run {command}"),
                Action::Order { order, .. } => match order {
                    Order::Drain(reason) => format!("drain {node} with \"{reason}\""),
                    Order::Resume => format!("resume {node}"),
                    Order::Reboot => format!("run scontrol reboot {node}"),
                    Order::Publish(field, text) => format!("set {node}'s {field} to \"{text}\""),
                    Order::Requeue(job) => format!("requeue job {}", job.number),
                    Order::Cancel(name) => format!("run scancel {name}"),
                    Order::Tell(job, message) => format!("tell job {job}: {message}"),
                    Order::SetLiveComment(..) | Order::SetAccountedComment(..) => return None,
                },
                _ => return None,
            })
        };
        self.withheld.iter().filter_map(describe).collect()
    }

    fn ask(&mut self, action: Action, question: &Question, state: &State) -> Option<Answer> {
        match question {
            // A hook that a person runs has no real job. It stands for one that is about to start.
            Question::Job(job) => Some(Answer::Job(Ok(Some(QueuedJob {
                number: job.to_string(),
                name: job.to_string(),
                state: "RUNNING".into(),
                restarts: state
                    .runs
                    .iter()
                    .rfind(|run| run.job == *job)
                    .map_or(0, |run| run.restarts),
                ..QueuedJob::default()
            })))),
            Question::LiveComment(_) => Some(Answer::LiveComment(Ok(String::new()))),
            Question::AccountedRuns(_) => Some(Answer::AccountedRuns(Ok(None))),
            Question::Node => match self.real.perform(action, state)? {
                Answer::Node(view) => Some(Answer::Node(view.map(|view| self.as_if_obeyed(view)))),
                other => Some(other),
            },
            _ => self.real.perform(action, state),
        }
    }

    fn as_if_obeyed(&self, view: NodeView) -> NodeView {
        let outage = self.outage.clone().unwrap_or(view.outage);
        NodeView { outage, ..view }
    }

    fn withhold(&mut self, action: Action) -> Answer {
        match &action {
            Action::Order {
                order: Order::Drain(reason),
                ..
            } => {
                let (reason, since) = (reason.clone(), None);
                self.outage = Some(Some(Outage { reason, since }));
            }
            Action::Order {
                order: Order::Resume,
                ..
            } => self.outage = Some(None),
            _ => {}
        }
        self.withheld.push(action);
        Answer::Done(Ok(()))
    }
}

impl Executor for DryRun<'_> {
    fn decide(&mut self, event: &Event, task: &Task) -> Decision {
        let mut decision = policy::decide(event, &self.state, task, &self.real.facts());
        self.state = decision.state.clone();
        // What follows a reset or a test depends on the GPUs, and cannot be known without it.
        self.is_a_repair |= matches!(event, Event::Repair(_));
        if let Some(run) = decision.actions.pop_if(|action| match action {
            Action::Test(_) => self.is_a_repair,
            other => matches!(other, Action::Run { .. }),
        }) {
            self.withheld.push(run);
            decision.actions.push(Action::Exit(Exit::Pass));
        }
        decision
    }

    fn perform(&mut self, action: Action, state: &State) -> Option<Answer> {
        match &action {
            Action::Probe(_)
            | Action::Observe { .. }
            | Action::Test(_)
            | Action::Sleep(_)
            | Action::StartSiteChecks(_)
            | Action::AwaitSiteChecks
            | Action::FindGpuHolders => self.real.perform(action, state),
            // Had it seemed to work, the process would pass for one that will not die.
            Action::Kill(_) => {
                self.withheld.push(action);
                Some(Answer::Done(Err(ActionError::Refused(String::new()))))
            }
            Action::Say(_) if self.is_aloud => self.real.perform(action, state),
            Action::Ask { question, .. } => self.ask(action.clone(), question, state),
            Action::Lock {
                name: LockName::Repair,
                ..
            } if self.real.facts().repair_is_running => {
                Some(Answer::Done(Err(ActionError::Refused(String::new()))))
            }
            Action::Lock { .. } => Some(Answer::Done(Ok(()))),
            Action::Order { .. } | Action::Page(_) | Action::StartRepair | Action::Run { .. } => {
                Some(self.withhold(action))
            }
            Action::Complain(trouble) => {
                self.complaints.push(trouble.clone());
                None
            }
            Action::Unlock(_)
            | Action::StartWatcher
            | Action::WakeWatcher
            | Action::Say(_)
            | Action::Exit(_) => None,
        }
    }
}
