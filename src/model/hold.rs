//! A hold is a fault saved on the node. It keeps jobs away even when Slurm has lost the drain.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BootId, Check, Drain, Evidence, GpuId, Moment, Remedy, RunningTime, Symptom};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Rises with each hold, and whenever fresh evidence renews one.
    pub serial: u64,
    pub symptom: Symptom,
    pub drain: Drain,
    pub raised: Moment,
    /// The controller that showed our reason for this hold, when we last looked.
    #[serde(default)]
    pub shown_by: Option<ControllerStart>,
    /// Once a repair has begun, only its verification ends the hold.
    #[serde(default)]
    pub under_repair: bool,
}

impl Hold {
    /// From here on, only `gpuvet clear` or another GPU ends the hold.
    pub fn needs_a_person(&mut self, why: &str) {
        self.symptom.summary = format!("{}, {why}", self.symptom.summary);
        self.drain.remedy = Remedy::Service;
        self.drain.evidence = Evidence::Event;
    }
}

/// When slurmctld started, in its own words. A controller that restarts can forget a drain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControllerStart(pub String);

/// Why a hold ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    #[strum(to_string = "a later reading was good")]
    GoodReading,
    #[strum(to_string = "the node rebooted")]
    Rebooted,
    #[strum(to_string = "the GPU was reset")]
    Reset,
    #[strum(to_string = "the GPU was replaced")]
    Replaced,
    #[strum(to_string = "an administrator resumed the node")]
    Resumed,
    #[strum(to_string = "an administrator cleared it")]
    Cleared,
    #[strum(to_string = "its check is disabled")]
    CheckDisabled,
    #[strum(to_string = "the dry run ended")]
    DryRunEnded,
}

/// A hold that has ended, kept to recognise a fault that keeps coming back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastHold {
    pub check: Check,
    pub gpu: Option<GpuId>,
    pub at: RunningTime,
    /// Holds that end with no new one raised in between share this number, and count once.
    pub occasion: u64,
    pub repaired: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RepairMethod {
    Reset,
    Reboot,
}

/// A repair that has begun and is not yet verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepairAttempt {
    pub method: RepairMethod,
    pub boot: BootId,
    pub carried_out: bool,
}

/// What we have done to the node in Slurm. Only a drain recorded here is ours to change or resume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OurDrain {
    /// Each is saved before it is sent, since a command that times out may still take effect.
    pub reasons: Vec<String>,
    pub failed_hooks: Vec<FailedHook>,
    /// When our drain was first seen to be gone. A controller that restarts can still bring it back.
    pub lifted: Option<(ControllerStart, RunningTime)>,
}

impl OurDrain {
    pub fn is_empty(&self) -> bool {
        self.reasons.is_empty() && self.failed_hooks.is_empty()
    }
}

/// An exit 1, for which Slurm drains the node under a reason of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedHook {
    pub script: JobScript,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobScript {
    Prolog,
    Epilog,
}
