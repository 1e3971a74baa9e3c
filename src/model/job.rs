//! Jobs, as Slurm describes them to a hook, in its queue, and in accounting.

use std::path::PathBuf;

use jiff::Timestamp;

use super::{GpuRequest, Hostlist, JobId, OnFault, StepId};

/// What slurmd tells a prolog or an epilog.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub restarts: u32,
    pub uid: Option<u32>,
    pub gpus: GpuRequest,
    pub wants_requeue: bool,
    /// `status:signal`, in an epilog.
    pub exit: String,
    pub slurm_conf: Option<PathBuf>,
}

impl Job {
    /// A job that was cancelled or ran out of time has `0:0` too.
    pub fn has_failed(&self) -> bool {
        !["", "0:0"].contains(&&*self.exit)
    }
}

/// What the plugin says of a step that starts or ends.
#[derive(Clone, Debug, PartialEq)]
pub struct JobStep {
    pub job: JobId,
    /// `None` for a batch script and for salloc's shell.
    pub id: Option<StepId>,
    pub is_batch: bool,
    pub spans_nodes: bool,
    pub mode: Option<StepMode>,
    pub on_fault: Option<OnFault>,
    /// Places in the GRES list. They come from the job's environment, and affect that job alone.
    pub gpus: Vec<u32>,
    /// No more tasks of the step are left on this node.
    pub is_last: bool,
    /// One of its tasks on this node has failed.
    pub has_failed: bool,
}

/// `--gpuvet=MODE`.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum StepMode {
    Quiet,
    Report,
    Strict,
}

/// A job that the controller still holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueuedJob {
    pub number: String,
    /// `14_3` for an array task. One task shares its number with the whole array, and an order given to
    /// that number would restart every sibling.
    pub name: String,
    pub state: String,
    pub nodes: String,
    pub reason: String,
    /// How often it has been requeued.
    pub restarts: u32,
    pub start: Option<Timestamp>,
    /// AdminComment and SystemComment together, for a reader who does not know which the site uses.
    pub comments: String,
}

impl QueuedJob {
    /// Cancelled, finished or requeued: this run will start nothing more.
    pub fn is_over(&self) -> bool {
        matches!(&*self.state, "COMPLETING" | "CANCELLED")
    }

    /// Whether the run that began after so many restarts is still going on.
    pub fn is_running(&self, restarts: u32) -> bool {
        self.restarts == restarts && matches!(&*self.state, "RUNNING" | "SUSPENDED" | "STOPPED")
    }

    pub fn node_names(&self) -> Vec<String> {
        let nodes = self.nodes.parse::<Hostlist>();
        nodes.map(|nodes| nodes.expand()).unwrap_or_default()
    }

    pub fn is_an_array_task(&self) -> bool {
        self.name.contains('_')
    }

    pub fn is_heterogeneous(&self) -> bool {
        self.name.contains('+')
    }

    /// Only the leader of a heterogeneous job has an output to tell anything to.
    pub fn leader(&self) -> Option<JobId> {
        self.target()
            .parse()
            .ok()
            .filter(|_| self.is_heterogeneous())
    }

    pub fn is(&self, job: &str) -> bool {
        self.number == job || self.name == job
    }

    /// The components of a heterogeneous job, `14+1`, can only be requeued together, through their leader.
    pub fn target(&self) -> &str {
        self.name.split('+').next().unwrap_or(&self.name)
    }
}

/// One run of one job, as slurmdbd has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccountedRun {
    pub number: String,
    /// As users know it: `14`, `14_3` or `14+1`.
    pub name: String,
    pub cluster: String,
    pub state: String,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub nodes: String,
    /// `None` where the site does not account for GPUs.
    pub gpus: Option<u32>,
    pub comment: String,
}

impl AccountedRun {
    /// None for a run that has not started.
    pub fn node_names(&self) -> Vec<String> {
        let nodes = self.start.and(self.nodes.parse::<Hostlist>().ok());
        nodes.map(|nodes| nodes.expand()).unwrap_or_default()
    }
}
