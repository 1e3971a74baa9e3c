//! What a decision wants done, as data.

use std::time::Duration;

use crate::model::config::CommandLine;
use crate::model::{
    AccountedRun, Depth, Hold, JobId, NodeField, Process, QueuedJob, Trial, Uptime,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Reads the GPUs. The kernel log is read first, since its ring may wrap during a slow probe.
    Probe(Depth),
    /// Reads the kernel log to its end, and returns it with the last probe, if there was one.
    Observe {
        /// How long the journal may take over gaps that earlier hooks left unread.
        time_for_old_gaps: Duration,
    },
    /// Puts the GPUs to work, with a process for each trial, side by side.
    Test(Vec<Trial>),
    Sleep(Duration),
    Lock {
        name: LockName,
        patience: Duration,
    },
    Ask {
        question: Question,
        deadline: Uptime,
    },
    Order {
        order: Order,
        deadline: Uptime,
    },
    /// Starts `drain.command` for these holds, and does not wait for it.
    Page(Vec<Hold>),
    /// Starts a process that outlives this one, with [`Event::Repair`](super::Event::Repair).
    StartRepair,
    /// Runs one of the site's commands for a repair, to its end.
    Run {
        command: CommandLine,
        limit: Duration,
    },
    FindGpuHolders,
    /// Sends SIGKILL to a leftover process. A dry run refuses.
    Kill(Process),
    /// Waits for the end of each site check that has been started.
    AwaitSiteChecks,

    // The rest have no answer.
    /// They run side by side, and beside the probe. On a node without GPUs none is started.
    StartSiteChecks(Vec<SiteRun>),
    Unlock(LockName),
    /// Starts a process that outlives this one, unless it is running. See [`Wake`](super::Wake).
    StartWatcher,
    WakeWatcher,
    /// A line for whoever started this program.
    Say(String),
    /// Our own trouble, which never drains a node.
    Complain(String),
    Exit(Exit),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SiteRun {
    pub name: String,
    pub command: CommandLine,
    pub limit: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockName {
    /// The turn to change the node in Slurm.
    Turn,
    Repair,
    /// A hook's turn to test the GPUs.
    Test,
    /// The turn to tell running jobs and to stop their steps.
    Rescue,
    /// Each `drain.command` shares it for as long as it runs.
    DrainCommand,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    ControllerStart,
    Node,
    NodeText(NodeField),
    Cluster,
    JobsOnNode,
    /// The same jobs, by the numbers that their prologs were given.
    JobNumbersOnNode,
    Job(JobId),
    /// The controller's copy, which passes to the job's next run. Accounting has its own.
    LiveComment(QueuedJob),
    RunningSteps(QueuedJob),
    HasAccountedSteps(QueuedJob),
    AccountedRuns(JobId),
    /// Whether a GPU goes to one job at a time. slurm.conf says, so the controller is not asked.
    GpusAreExclusive,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Drain(String),
    Resume,
    Reboot,
    /// The field's whole text, the site's included, since Slurm cannot append.
    Publish(NodeField, String),
    Requeue(QueuedJob),
    /// A job or a step, by name.
    Cancel(String),
    Tell(JobId, String),
    SetLiveComment(QueuedJob, String),
    SetAccountedComment(AccountedRun, String),
}

/// A hook's exit status.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Exit {
    #[default]
    Pass = 0,
    /// Slurm then drains the node, even if our own drain failed.
    Fail = 1,
    /// `EX_TEMPFAIL`, which makes the plugin refuse the step.
    RefuseStep = 75,
}
