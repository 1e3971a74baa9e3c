//! The steps of a run, as far as gpuvet may have to stop them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{GpuId, Uptime};

/// A step's number within its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepId(pub u32);

impl FromStr for StepId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `--gpuvet-on-fault` and `jobs.on-fault`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OnFault {
    Warn,
    Stop,
}

/// What has been done, or may have to be done, for a run while it goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rescue {
    pub stoppable: Vec<StoppableStep>,
    /// The latest steps that a fault here has hit. Their sruns look for themselves in the comment.
    pub hit_steps: Vec<StepId>,
    /// The latest step of several nodes whose tasks here failed, and when. Its Xid may come a moment later.
    pub last_failure: Option<(StepId, Uptime)>,
    /// The GPUs that the running job has been warned of, and whether as beyond use.
    pub warned_of: Vec<(Option<GpuId>, bool)>,
    /// What this node has put in the controller's copy of the job's comment.
    pub comment: Option<String>,
    /// Tells our SIGKILL from a user's.
    pub has_stopped_a_step: bool,
    /// The controller has ended or requeued the job, though no epilog has said so yet.
    pub is_too_late: bool,
}

impl Rescue {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A step that is to be stopped if one of its GPUs dies. Other steps are not remembered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoppableStep {
    /// `None` for the batch script, which stands for the whole job.
    pub id: Option<StepId>,
    pub gpus: Vec<GpuId>,
    /// Earlier faults do not stop it.
    pub since: Uptime,
    /// When its tasks here ended in failure. Those on other nodes may hang on them.
    pub failed: Option<Uptime>,
    /// The end of its grace, on the real clock.
    pub stop_at: Option<Uptime>,
}

/// A step that the controller still holds.
#[derive(Clone, Debug, PartialEq)]
pub struct RunningStep {
    pub id: StepId,
    /// `14_3.0`, which is safe to cancel. `14.0` could mean that step of every task of an array.
    pub name: String,
}
