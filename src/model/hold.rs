//! A hold is a fault saved on the node. It keeps jobs away even when Slurm has lost the drain.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::released::{SavedHold, SavedRepair};
use super::{BootId, Check, Drain, Evidence, GpuId, Moment, Remedy, RunningTime, Symptom, Uptime};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "SavedHold", into = "SavedHold")]
pub struct Hold {
    /// Rises with each hold, and whenever fresh evidence renews one.
    pub serial: u64,
    pub symptom: Symptom,
    pub drain: Drain,
    pub raised: Moment,
    pub status: DrainStatus,
    /// Once a repair has begun, only its verification ends the hold.
    pub under_repair: bool,
    /// `drain.command` has yet to be started for it.
    pub page_due: bool,
}

/// What had become of a hold's drain when we last asked the controller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DrainStatus {
    /// Not sent, or not yet read back.
    Unsent,
    /// This controller showed our reason, so whoever resumes the node has seen it.
    Shown(ControllerStart),
    /// Shown, but a reboot is pending, which can erase a drain without anybody's decision.
    Rebooting,
    /// The cluster has spent its budget of inferred drains, so the hold keeps no job away.
    Withheld,
    /// The node is out under somebody else's reason, which we never replace.
    BehindForeign,
}

impl Hold {
    pub const STAND_IN: &str = "held by a later gpuvet";

    /// From here on, only `gpuvet clear` or another GPU ends the hold.
    pub fn needs_a_person(&mut self, why: &str) {
        self.symptom.summary = format!("{}, {why}", self.symptom.summary);
        self.drain.remedy = Remedy::Service;
        self.drain.evidence = Evidence::Event;
    }

    pub fn is_beside_repairs(&self) -> bool {
        self.symptom.is_beside_repairs(self.drain)
    }

    /// Whether it only stands in for a hold that a later release has saved, and that we cannot read.
    pub fn is_a_stand_in(&self) -> bool {
        self.symptom.summary.ends_with(Self::STAND_IN)
    }

    /// The controller on which an administrator's resume would end this hold, if any.
    pub fn resumable_on(&self) -> Option<&ControllerStart> {
        let is_theirs_to_end = self.drain.evidence == Evidence::Event
            && self.drain.remedy != Remedy::Service
            && !self.under_repair;
        match &self.status {
            DrainStatus::Shown(controller) if is_theirs_to_end => Some(controller),
            _ => None,
        }
    }
}

/// When slurmctld started, in its own words. A controller that restarts can forget a drain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControllerStart(pub String);

/// Why a hold ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    #[strum(to_string = "a later check found the fault gone")]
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
    #[strum(to_string = "it dates from dry-run mode or a pause, which is now over")]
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

impl RepairMethod {
    pub fn curing(remedy: Remedy) -> Option<Self> {
        match remedy {
            Remedy::Reset => Some(Self::Reset),
            Remedy::Reboot => Some(Self::Reboot),
            Remedy::Wait | Remedy::Service => None,
        }
    }
}

/// A repair that has begun and is not yet verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "SavedRepair", into = "SavedRepair")]
pub struct RepairAttempt {
    pub method: RepairMethod,
    pub boot: BootId,
    pub stage: RepairStage,
    /// When, in that boot, the reset was done.
    pub at: Uptime,
}

impl RepairAttempt {
    /// How long the GPUs have had to come back, since the reset or the reboot.
    pub fn age(&self, now: &Moment) -> Duration {
        match self.boot == now.boot {
            true => now.uptime.since(self.at),
            false => now.uptime.since_boot(),
        }
    }

    pub fn has_reached_the_gpus(&self, now: &Moment) -> bool {
        self.stage != RepairStage::Begun || self.boot != now.boot
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RepairStage {
    /// A reboot stays here until the boot has changed.
    Begun,
    /// The reset has run, and the GPUs have yet to read well.
    Done,
    /// They read well, and `verify-command` has been started.
    Verifying,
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
    /// A person's reason has been seen. If Slurm then replaces it with its own, that is not ours either.
    pub was_overruled: bool,
    /// The last inspection that began with the node held.
    pub held_until: Option<Timestamp>,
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
