//! One line of a node's history. The same record, in words, goes to syslog.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, GpuId, Hold, JobId, Release, RepairMethod, Run, StepId, Symptom};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Record {
    /// A new hold, or one that became graver. `lines` are the driver's messages behind it.
    Held {
        hold: Hold,
        dry_run: bool,
        lines: Vec<String>,
    },
    Released {
        hold: Hold,
        dry_run: bool,
        why: Release,
    },
    Warned {
        symptom: Symptom,
    },
    Drained {
        reason: String,
    },
    Resumed,
    /// An inferred drain was withheld because the cluster's budget is spent.
    Storm {
        reason: String,
    },
    RepairBegan {
        method: RepairMethod,
    },
    RepairEnded {
        method: RepairMethod,
        failure: Option<String>,
    },
    Paused {
        until: Timestamp,
    },
    /// With no step, the job itself was cancelled or requeued.
    Stopped {
        job: JobId,
        step: Option<StepId>,
    },
    /// A leftover process was sent SIGKILL.
    Killed {
        gpu: GpuId,
        process: String,
    },
    /// A later record of the same run replaces an earlier one.
    RunEnded {
        run: Run,
        cause: Cause,
    },
}

impl std::fmt::Display for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Held { hold, dry_run, .. } => {
                let verb = if *dry_run {
                    "would hold (dry run)"
                } else {
                    "hold"
                };
                write!(
                    f,
                    "{verb}: {}, remedy {}",
                    hold.symptom.headline(),
                    hold.drain.remedy
                )?;
                hold.symptom
                    .detail
                    .iter()
                    .try_for_each(|detail| write!(f, "; {detail}"))
            }
            Self::Released { hold, why, .. } => {
                write!(f, "hold ended because {why}: {}", hold.symptom.headline())
            }
            Self::Warned { symptom } => write!(f, "warning: {}", symptom.message()),
            Self::Drained { reason } => write!(f, "drained with the reason \"{reason}\""),
            Self::Resumed => write!(f, "resumed"),
            Self::Storm { reason } => write!(
                f,
                "storm: too many nodes are out (drain.budget), so this one was not drained for \"{reason}\""
            ),
            Self::RepairBegan { method } => write!(f, "{method} began"),
            Self::RepairEnded {
                method,
                failure: None,
            } => write!(f, "{method} repaired the node"),
            Self::RepairEnded {
                method,
                failure: Some(failure),
            } => write!(f, "{method} did not help: {failure}"),
            Self::Paused { until } => write!(f, "paused until {until:.0}"),
            Self::Stopped { job, step } => match step {
                Some(step) => write!(
                    f,
                    "step {job}.{step} was stopped because its GPU had failed"
                ),
                None => write!(f, "job {job} was stopped because its GPU had failed"),
            },
            Self::Killed { gpu, process } => {
                write!(f, "killed a leftover process on {gpu}: {process}")
            }
            Self::RunEnded { run, cause } => match (&run.rejection, run.root()) {
                (Some(rejection), _) => {
                    write!(f, "job {} was turned away: {}", run.job, rejection.fault)
                }
                (None, Some(root)) => write!(
                    f,
                    "job {} ended, cause {cause}: {}",
                    run.job, root.description
                ),
                (None, None) => write!(f, "job {} ended, cause {cause}", run.job),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub version: u32,
    pub time: Timestamp,
    pub node: String,
    #[serde(flatten)]
    pub record: Record,
}
