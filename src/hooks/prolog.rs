//! Before a job: save the hold, drain, requeue, exit 1.
//!
//! Each step covers a gap in the others. Slurm can lose a drain, a drain alone does not stop this job, and
//! an exit 1 alone leaves the job held and the node under the reason "Prolog error".

use super::{conclude, is_enforcing};
use crate::hooks::act::{Arrival, Effort, LocalNode, Retries, Role};
use crate::model::JobScript;
use crate::policy::{Job, Trigger, runs};
use crate::slurm::environment;

pub fn run(node: &LocalNode, trigger: &Trigger) -> bool {
    let effort = node.unless_repairing(Effort::QuickWithRetry);
    node.look(effort, trigger);
    if let Some(job) = trigger.job() {
        close_displaced_runs(node, job);
    }
    let admits = || !is_enforcing(node) || decide(node, trigger.job());
    let is_admitted = admits();
    // The hold that stood in for a probe may have ended meanwhile, and no job starts unprobed.
    if is_admitted && effort == Effort::LogOnly && !node.state().blocks_jobs() {
        node.look(Effort::QuickWithRetry, trigger);
        return admits();
    }
    is_admitted
}

/// A run whose epilog was lost would pass for a job that shares these GPUs, until the next boot.
fn close_displaced_runs(node: &LocalNode, job: &Job) {
    let rivals = runs::rivals(&node.state(), job.id);
    if !rivals.is_empty() && environment::gpus_are_exclusive() {
        node.record(|state| runs::abandon(state, &rivals));
    }
}

pub fn decide(node: &LocalNode, job: Option<&Job>) -> bool {
    let view = node.enforce(Role::JobHook);
    let is_held = node.state().blocks_jobs();
    let arrival = job.filter(|_| is_held).map(|job| node.reject(job.id));
    // This look may have amended the verdict of the job before.
    node.write_comments(Retries::Skip);
    // Slurm answers an exit 1 by requeueing the job, even one that its owner has just cancelled.
    let is_drained = view.as_ref().is_some_and(|view| view.outage.is_some());
    if is_drained && arrival == Some(Arrival::CalledOff) {
        return true;
    }
    // The hold may have ended meanwhile, but this job has already been sent away.
    conclude(node, JobScript::Prolog, view.as_ref()) && !is_held
}
