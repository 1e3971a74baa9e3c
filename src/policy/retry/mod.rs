//! What `gpuvet retry` decides: where each attempt runs, and whether a failed one gets another.

mod options;
mod srun;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::attribution::comment;
use crate::model::{QueuedJob, fold_hostnames};

pub use options::SrunOptions;
pub use srun::{Environment, launch};

/// The driver can log a fault seconds after the program has crashed.
const WAIT_FOR_VERDICT: Duration = Duration::from_secs(5);
/// The nodes could not write either, and try again only every few seconds.
const WAIT_AFTER_OUTAGE: Duration = Duration::from_secs(12);
/// Slurm's default for a backup controller to take over is two minutes.
pub const WAIT_FOR_CONTROLLER: Duration = Duration::from_secs(180);
/// Until the nodes have registered with a restarted controller, it refuses steps on them.
const TIME_TO_REGISTER: SignedDuration = SignedDuration::from_secs(10);
pub const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// How srun exits when its step has been stopped.
const KILLED: u8 = 137;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadRequest {
    #[error("{0} needs a value")]
    NoValue(String),
    #[error("cannot use {0} {1}: expected {2}")]
    Value(String, String, &'static str),
    #[error("a heterogeneous step cannot be retried")]
    Heterogeneous,
    #[error("--nodelist names {0}, which is excluded or is not one of the job's nodes")]
    ForeignNode(String),
    #[error("the job has {nodes} usable node(s), too few for {wanted} and {spares} spare(s)")]
    TooFewNodes {
        nodes: usize,
        wanted: usize,
        spares: usize,
    },
}

/// What Slurm shows the job's owner at one moment.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub job: QueuedJob,
    /// If so, a drain is never taken for a verdict, since it says less.
    pub comment_can_serve: bool,
    pub drains: Vec<Drain>,
    pub controller_start: Option<Timestamp>,
    pub now: Timestamp,
}

/// One of the job's nodes, which gpuvet has drained.
#[derive(Clone, Debug)]
pub struct Drain {
    pub node: String,
    /// The node has GPUs that are not the job's, so the fault may be a neighbour's.
    pub is_shared: bool,
    /// It gives no job a verdict, though the driver may be hanging.
    pub is_inferred: bool,
}

impl View {
    pub fn controller_has_just_restarted(&self) -> bool {
        let restart = self
            .controller_start
            .filter(|at| Some(*at) > self.job.start);
        restart.is_some_and(|at| self.now.duration_since(at) < TIME_TO_REGISTER)
    }

    fn faulty_nodes(&self) -> BTreeSet<String> {
        let faults = comment::live_faults(&self.job).into_iter();
        faults.map(|fault| fault.node).collect()
    }

    fn drained_nodes(&self) -> BTreeSet<String> {
        self.drains.iter().map(|drain| drain.node.clone()).collect()
    }

    /// Those that have to stand in for verdicts.
    fn telling_drains(&self) -> impl Iterator<Item = &Drain> {
        let drains = self.drains.iter();
        drains.filter(|drain| !self.comment_can_serve && !drain.is_inferred)
    }

    /// The nodes on which the job's own GPUs may be dead, though its comment does not say so.
    fn doubtful_nodes(&self) -> impl Iterator<Item = &String> {
        let drains = self.drains.iter();
        let doubtful = drains.filter(|drain| !self.comment_can_serve || drain.is_inferred);
        doubtful.map(|drain| &drain.node)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    /// In the job's order, which is also the order of the ranks.
    pub nodes: Vec<String>,
    /// A task on a dead GPU may never die, and its step then keeps its resources on every node.
    pub must_overlap: bool,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Run(Attempt),
    /// Look at the job again after [`LOOK_AGAIN_AFTER`].
    Wait,
    /// Exit with the command's status.
    GiveUp(Ending),
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    NotHardware,
    JobIsOver,
    NoSpare,
    NoController,
}

/// A failed attempt, while its cause is being looked for.
#[derive(Debug)]
pub struct Failure {
    attempt: Attempt,
    status: u8,
    /// Like every time here, it is counted from the failure.
    verdict_is_due: Duration,
    has_looked: bool,
}

impl Failure {
    pub fn new(attempt: Attempt, status: u8) -> Self {
        Self {
            attempt,
            status,
            verdict_is_due: WAIT_FOR_VERDICT,
            has_looked: false,
        }
    }
}

/// One command, over all its attempts.
#[derive(Debug)]
pub struct Retry {
    /// The nodes that may be used, in the job's order.
    pool: Vec<String>,
    /// The user's `--nodelist`, which is taken first.
    preferred: Vec<String>,
    /// How many nodes each attempt has.
    width: usize,
    restarts: u32,
    /// Remembered, because one node's comment can overwrite another's for a moment.
    bad: BTreeSet<String>,
    /// As the latest attempt began.
    drained: BTreeSet<String>,
}

impl Retry {
    pub fn new(options: &SrunOptions, view: &View) -> Result<Self, BadRequest> {
        let mut pool = view.job.node_names();
        let all_but_the_spares = pool.len().saturating_sub(options.spares);
        pool.retain(|node| !options.excluded.contains(node));
        if let Some(node) = options.preferred.iter().find(|node| !pool.contains(node)) {
            return Err(BadRequest::ForeignNode(node.clone()));
        }

        let room = all_but_the_spares.min(pool.len());
        let (least, most) = options.nodes.unwrap_or((1, usize::MAX));
        let least = least.max(options.preferred.len());
        if room < least {
            return Err(BadRequest::TooFewNodes {
                nodes: pool.len(),
                wanted: least,
                spares: options.spares,
            });
        }
        // srun gives no node less than one task.
        let most = most.max(least).min(options.tasks.unwrap_or(usize::MAX));
        Ok(Self {
            pool,
            preferred: options.preferred.clone(),
            width: room.min(most),
            restarts: view.job.restarts,
            bad: view.faulty_nodes(),
            drained: view.drained_nodes(),
        })
    }

    /// `None` if too few nodes are healthy. A node that is merely drained is taken last.
    pub fn first_attempt(&self, view: &View) -> Option<Attempt> {
        self.attempt(1, view)
    }

    /// `view` is `None` if the controller did not answer.
    pub fn after(&mut self, failure: &mut Failure, view: Option<&View>, waited: Duration) -> Next {
        let Some(view) = view else {
            failure.verdict_is_due = waited + WAIT_AFTER_OUTAGE;
            failure.has_looked = true;
            return match (self.has_a_spare(), waited < WAIT_FOR_CONTROLLER) {
                (true, true) => Next::Wait,
                _ => Next::GiveUp(Ending::NoController),
            };
        };
        if !view.job.is_running(self.restarts) {
            return Next::GiveUp(Ending::JobIsOver);
        }

        if view.controller_has_just_restarted() && self.has_a_spare() {
            failure.has_looked = true;
            return Next::Wait;
        }

        let known = self.bad.len();
        self.bad.extend(view.faulty_nodes());
        self.bad.extend(self.blamed_drains(failure, view));
        let used = &failure.attempt.nodes;
        let is_hit = used.iter().any(|node| self.bad.contains(node));
        // Verdicts that are still coming in may be the first of several, from nodes that failed together.
        let is_settled = !failure.has_looked || self.bad.len() == known;
        failure.has_looked = true;

        if !is_hit {
            return match self.has_a_spare() && waited < failure.verdict_is_due {
                true => Next::Wait,
                false => Next::GiveUp(Ending::NotHardware),
            };
        }
        if !is_settled {
            return Next::Wait;
        }
        // A spare that was drained while it idled may be dead too.
        let idle = view.doubtful_nodes().filter(|node| !used.contains(node));
        self.bad.extend(idle.cloned());
        self.drained = view.drained_nodes();
        match self.attempt(failure.attempt.number + 1, view) {
            Some(attempt) => Next::Run(attempt),
            None => Next::GiveUp(Ending::NoSpare),
        }
    }

    /// As a hostlist.
    pub fn bad_nodes(&self) -> String {
        fold_hostnames(self.bad.iter().map(String::as_str))
    }

    /// A new drain explains the failure if the GPU must have been the job's, or if the step was stopped.
    fn blamed_drains(&self, failure: &Failure, view: &View) -> Vec<String> {
        let is_new = |drain: &&Drain| !self.drained.contains(&drain.node);
        let is_ours = |drain: &&Drain| !drain.is_shared || failure.status == KILLED;
        let blamed = view.telling_drains().filter(is_new).filter(is_ours);
        blamed.map(|drain| drain.node.clone()).collect()
    }

    fn healthy(&self) -> impl Iterator<Item = &String> {
        self.pool.iter().filter(|node| !self.bad.contains(*node))
    }

    fn has_a_spare(&self) -> bool {
        self.healthy().count() > self.width
    }

    fn attempt(&self, number: u32, view: &View) -> Option<Attempt> {
        // Under --no-kill, a node that goes down leaves the job.
        let held: BTreeSet<String> = view.job.node_names().into_iter().collect();
        let mut usable: Vec<_> = self.healthy().filter(|node| held.contains(*node)).collect();
        usable.sort_by_key(|node| (self.drained.contains(*node), !self.preferred.contains(node)));
        let chosen: BTreeSet<_> = usable.get(..self.width)?.iter().copied().collect();
        let in_order = self.pool.iter().filter(|node| chosen.contains(node));
        Some(Attempt {
            number,
            nodes: in_order.cloned().collect(),
            must_overlap: !self.bad.is_empty() || view.telling_drains().next().is_some(),
        })
    }
}
