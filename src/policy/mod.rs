//! Every decision, in one pure function. Nothing here touches a file, a process or a clock.
//!
//! [`decide`] takes an [`Event`] and returns the new state with the [`Action`]s to perform. The last action
//! is either the exit or one with an [`Answer`], which is the next event. `stages` says what is done in
//! which order, and the other modules hold the rules.

mod action;
pub mod advice;
pub mod attribution;
mod baseline;
mod budget;
pub mod doctor;
mod drain;
mod event;
mod gpu_test;
mod holds;
mod inspection;
mod leftovers;
pub mod notice;
mod operator;
pub mod reason;
mod repair;
mod requeue;
pub mod retry;
mod runs;
mod site_checks;
mod stages;
mod stopping;
mod task;
#[cfg(test)]
mod tests;
mod verdicts;
mod warnings;

use jiff::tz::TimeZone;

use crate::model::config::Config;
use crate::model::{Moment, Record, State, Uptime};

pub use action::{Action, Exit, LockName, Order, Question, SiteRun};
pub use drain::{DrainOwner, owner};
pub use event::{ActionError, Answer, Event, Initiative, Reply, Wake};
pub use inspection::{Review, review};
pub use repair::RepairStep;
pub use stages::needs_watcher;
pub use stopping::{Halts, halts_after};
pub use task::{Blocker, Task};

/// What is so at the moment of a decision, besides the state.
pub struct Facts<'a> {
    pub node: &'a str,
    pub config: &'a Config,
    /// Then nothing new is raised, but the holds that are saved still stand.
    pub config_is_broken: bool,
    pub now: Moment,
    /// For deadlines. It cannot be set, and means the same in every process.
    pub clock: Uptime,
    /// Finding the zone is slow, and only a message to a user needs it.
    pub zone: fn() -> TimeZone,
    /// In another process.
    pub repair_is_running: bool,
    /// Whatever this process starts would be confined to a job's GPUs, and die with the job.
    pub in_job_cgroup: bool,
}

#[derive(Debug)]
pub struct Decision {
    /// To be saved, with the records, before any action is performed.
    pub state: State,
    pub records: Vec<Record>,
    pub actions: Vec<Action>,
    /// To be handed back with the next event.
    pub task: Task,
}

pub fn decide(event: &Event, state: &State, task: &Task, facts: &Facts) -> Decision {
    let mut decision = Decision {
        state: state.clone(),
        records: Vec::new(),
        actions: Vec::new(),
        task: task.clone(),
    };
    operator::end_pause_if_due(&mut decision.state, facts.now.wall);
    stages::take_up(event, &mut decision, facts);
    stages::work(&mut decision, facts);
    decision.state.storm = decision.state.is_in_a_storm();
    decision.state.totals.count(&decision.records);
    decision
}
