//! What sets a decision off: a reason to run, or the answer to an action.

use std::rc::Rc;
use std::time::Duration;

use crate::model::{
    AccountedRun, Attempt, ClusterNode, ControllerStart, Hardware, Job, JobId, JobStep, Moment,
    NodeView, Observation, QueuedJob, RunningStep, SiteReport, TestRequest,
};

#[derive(Clone, Debug)]
pub enum Event {
    /// There is no job when a person runs the prolog.
    JobStarts(Option<Job>),
    JobEnds(Option<Job>),
    StepStarts(JobStep),
    StepEnds(JobStep),
    HealthCheck,
    WatcherWakes(Wake),
    Repair(Initiative),
    Clear {
        forgets_baseline: bool,
    },
    /// A length of zero ends a pause.
    Pause(Duration),
    /// Inspects and drains as a job's hook does, with no job.
    Check,
    /// The same, with real work on the GPUs.
    Test(TestRequest),
    /// What a health check does if its probe finds nothing new.
    Status,
    /// Reads everything about the node, and judges nothing.
    Survey,
    Answer(Answer),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wake {
    KernelMessage,
    /// It has just started, its alarm has rung, or a hook has left it work.
    Called,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Initiative {
    /// Bound by `repair.allow` and the budget, and keeps off nodes that somebody else has drained.
    Automatic,
    ByHand,
}

/// Those from Slurm are named after their [`Question`](super::Question).
#[derive(Clone, Debug)]
pub enum Answer {
    /// `None` on a node that has, had and expects no GPU.
    Probe(Reply<Option<Rc<(Moment, Hardware)>>>),
    Observation(Reply<Rc<Observation>>),
    /// At least one for each trial.
    Attempts(Vec<Attempt>),
    ControllerStart(Reply<ControllerStart>),
    Node(Reply<NodeView>),
    /// `None` for a node in no partition, whose notice nobody could list.
    NodeText(Reply<Option<String>>),
    Cluster(Reply<Vec<ClusterNode>>),
    JobsOnNode(Reply<Vec<String>>),
    JobNumbersOnNode(Reply<Vec<JobId>>),
    Job(Reply<Option<QueuedJob>>),
    LiveComment(Reply<String>),
    RunningSteps(Reply<Vec<RunningStep>>),
    /// This and the next are `None` where Slurm keeps no accounts.
    HasAccountedSteps(Reply<Option<bool>>),
    AccountedRuns(Reply<Option<Vec<AccountedRun>>>),
    GpusAreExclusive(bool),
    GpuHolders(Vec<String>),
    SiteReports(Vec<SiteReport>),
    /// For any action that has nothing else to report.
    Done(Reply<()>),
}

pub type Reply<T> = Result<T, ActionError>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ActionError {
    /// Slurm said no, or another process has the lock. Nothing has changed.
    #[error("{0}")]
    Refused(String),
    /// Anything else. An order that timed out may still take effect.
    #[error("{0}")]
    Failed(String),
}
