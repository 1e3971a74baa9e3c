//! One run of one job on this node, and what happened to its GPUs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{GpuId, JobId, Moment, Rank, Rescue, Uptime};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub job: JobId,
    /// How often the job had been requeued when this run began.
    pub restarts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    pub allocation: Allocation,
    pub began: Moment,
    pub ended: Option<Moment>,
    #[serde(default, rename = "sightings", skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<JobError>,
    /// Why a clean record would prove nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejection: Option<Rejection>,
    /// Whether the running job has been told of a fault.
    #[serde(default)]
    pub notified: bool,
    #[serde(default)]
    pub wants_requeue: bool,
    /// Whether its epilog was given an exit status or a signal other than 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    #[serde(default, skip_serializing_if = "Rescue::is_empty")]
    pub rescue: Rescue,
}

impl Run {
    pub fn new(job: JobId, restarts: u32, allocation: Allocation, began: Moment) -> Self {
        Self {
            job,
            restarts,
            uid: None,
            allocation,
            began,
            ended: None,
            errors: Vec::new(),
            doubt: None,
            rejection: None,
            notified: false,
            wants_requeue: false,
            has_failed: false,
            rescue: Rescue::default(),
        }
    }

    /// The error that best explains the run's end.
    pub fn root(&self) -> Option<&JobError> {
        self.errors.iter().max_by_key(|error| error.precedence())
    }
}

/// The GPUs that a run held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Allocation {
    /// Empty for a job without GPUs.
    Gpus(Vec<Share>),
    /// The site has no GPU GRES, so a job can use them all.
    WholeNode,
    /// Slurm named GPUs that match none of ours.
    Unmapped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub gpu: GpuId,
    /// Its place in the GRES list, which is how a step names it.
    pub position: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mig_instance: Option<u32>,
}

/// How Slurm names a job's GPUs to the prolog.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuRequest {
    /// `SLURM_JOB_GPUS`: places in the node's GRES list, not device minors.
    pub positions: Vec<u32>,
    /// `CUDA_VISIBLE_DEVICES`, which holds UUIDs under MIG and on some releases.
    pub visible: Vec<String>,
    pub layout: GresLayout,
}

/// How the node's GRES list is ordered.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum GresLayout {
    #[default]
    PciOrder,
    /// These device minors, in this order.
    Listed(Vec<u32>),
    /// These device minors, in PCI order.
    Detected(Vec<u32>),
    /// AutoDetect finds the GPUs, and keeps as many as slurm.conf declares.
    Unlisted {
        count: Option<usize>,
        order: DetectionOrder,
    },
    /// The order cannot be known, for this reason.
    InDoubt(&'static str),
    NoGpuGres,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DetectionOrder {
    Pci,
    Minor,
    /// It depends on how Slurm was built.
    Either,
}

/// Whose fault one error is, from least to most decisive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blame {
    /// What a healthy GPU logs when a peer on another node fails.
    Echo,
    Application,
    Ambiguous,
    Hardware,
}

/// An error that touched a run's GPUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobError {
    /// `xid`, `sxid`, the name of an unnumbered fault, or the check that read it.
    pub kind: String,
    pub code: Option<u32>,
    pub gpu: Option<GpuId>,
    /// "Xid 79 GPU3 fell off the bus (0000:4c:00)".
    pub description: String,
    pub blame: Blame,
    pub rank: Rank,
    pub at: Timestamp,
    pub first_seen: Uptime,
    pub last_seen: Uptime,
    /// Whether the GPU stays unfit for further steps.
    pub lasting: bool,
    /// Whether bad data may have reached the job's results.
    pub uncontained: bool,
    pub told: bool,
    /// We concluded it, and the driver did not report it. Such an error is never blamed on hardware.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}

impl JobError {
    pub fn precedence(&self) -> impl Ord + use<> {
        (self.blame, self.rank, std::cmp::Reverse(self.at))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    #[strum(to_string = "part of the kernel log was lost")]
    LogGap,
    #[strum(to_string = "the driver's errors could not be read")]
    LogUnreadable,
    #[strum(to_string = "the run's start was not recorded")]
    NoStart,
    #[strum(to_string = "the run's end was not recorded")]
    NoEnd,
    #[strum(to_string = "the node went down under the job")]
    NodeWentDown,
}

/// The prolog turned this run away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub fault: String,
    /// Set when Slurm refused to requeue the job, so that it is lost.
    pub stranded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Hardware,
    Application,
    None,
    Unknown,
}

/// A verdict that has not reached Slurm's accounting yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DueComment {
    pub job: JobId,
    pub text: String,
    pub ended: Timestamp,
    pub attempts: u32,
}
