//! The loop that carries decisions out, its real and its dry-run executor, and the programs that Slurm starts.

mod dry_run;
mod errands;
mod metrics;
mod programs;
mod real;
#[cfg(test)]
mod simulation;
mod site;
pub mod step;
mod syslog;
pub mod watcher;

use std::collections::VecDeque;

use crate::model::{Record, State};
use crate::policy::{Action, Answer, Decision, Event, Exit, Task};

pub use dry_run::DryRun;
pub use programs::Hook;
pub use real::Real;

/// The world, as far as the loop goes: the real one, one that only answers questions, or the model's.
pub trait Executor {
    /// Calls [`policy::decide`](crate::policy::decide) on the latest state, and saves the new one, as
    /// one step that no other process can come between.
    fn decide(&mut self, event: &Event, task: &Task) -> Decision;

    /// `state` is that of the decision which asked for it.
    fn perform(&mut self, action: Action, state: &State) -> Option<Answer>;
}

/// One run of one of gpuvet's programs.
#[derive(Debug, Default)]
pub struct Process {
    /// As of the last decision.
    pub state: State,
    pub task: Task,
    pub records: Vec<Record>,
    pub exit: Option<Exit>,
    event: Option<Event>,
    actions: VecDeque<Action>,
}

impl Process {
    fn start(event: Event) -> Self {
        Self {
            event: Some(event),
            ..Self::default()
        }
    }

    /// Takes one decision, or performs one action. The model lets anything happen between two steps.
    fn step(&mut self, executor: &mut impl Executor) {
        if let Some(event) = self.event.take() {
            let decision = executor.decide(&event, &self.task);
            (self.state, self.task) = (decision.state, decision.task);
            self.records.extend(decision.records);
            self.actions = decision.actions.into();
            return;
        }
        match self
            .actions
            .pop_front()
            .expect("a decision ends in a question or an exit")
        {
            Action::Exit(exit) => self.exit = Some(exit),
            action => self.event = executor.perform(action, &self.state).map(Event::Answer),
        }
    }
}

pub fn run(event: Event, executor: &mut impl Executor) -> Process {
    let mut process = Process::start(event);
    while process.exit.is_none() {
        process.step(executor);
    }
    process
}
