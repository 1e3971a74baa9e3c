//! What a node remembers between hooks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Cause, Certainty, Cursor, DueComment, GpuId, Hold, JobId, KnownGpu, Mode, Moment, OurDrain,
    PastHold, Policy, Record, RepairAttempt, Run, RunningTime, Signal, Symptom, Uptime,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The latest inspection of the node.
    #[serde(rename = "last_look")]
    pub last_inspection: Option<Moment>,
    pub time_in_earlier_boots: RunningTime,
    /// When the latest probe that counted began.
    pub last_probe: Uptime,
    /// It never passes a fault that is not yet a hold, because both are saved together.
    pub cursor: Option<Cursor>,
    pub gpus: Vec<KnownGpu>,

    pub holds: Vec<Hold>,
    /// What would hold the node outside dry-run mode. These never keep a job away.
    pub dry_run_holds: Vec<Hold>,
    pub last_serial: u64,
    #[serde(rename = "strikes")]
    pub past_holds: Vec<PastHold>,
    /// Standing warnings, so that each is logged once.
    pub warned: Vec<(Signal, Option<GpuId>)>,

    #[serde(rename = "claim")]
    pub our_drain: OurDrain,
    /// The cluster has spent its budget of inferred drains, so this node's only warn.
    pub storm: bool,
    pub repair: Option<RepairAttempt>,
    pub pause: Option<Pause>,

    /// Runs in progress, and those that ended so recently that a late Xid could still be theirs.
    pub runs: Vec<Run>,
    pub comments_due: Vec<DueComment>,

    /// Whether the last probe could not read NVML or the kernel log.
    pub blind: bool,
    pub totals: Totals,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub drains: u64,
    pub hardware_runs: u64,
    pub repairs: u64,
    pub failed_repairs: u64,
}

impl Totals {
    pub fn count(&mut self, records: &[Record]) {
        for record in records {
            match record {
                Record::Drained { .. } => self.drains += 1,
                Record::RunEnded {
                    cause: Cause::Hardware,
                    ..
                } => self.hardware_runs += 1,
                Record::RepairEnded { failure: None, .. } => self.repairs += 1,
                Record::RepairEnded { .. } => self.failed_repairs += 1,
                _ => {}
            }
        }
    }
}

/// It ends by whichever clock gets there first, so a clock that jumps cannot prolong it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub until: Timestamp,
    pub until_running: RunningTime,
}

impl State {
    pub fn running_time(&self) -> RunningTime {
        let uptime = self
            .last_inspection
            .as_ref()
            .map(|look| look.uptime.since_boot());
        self.time_in_earlier_boots.plus(uptime.unwrap_or_default())
    }

    pub fn mode(&self, policy: &Policy) -> Mode {
        if self.pause.is_some() {
            Mode::DryRun
        } else {
            policy.mode
        }
    }

    /// The holds that count in this mode.
    pub fn holds_in(&self, mode: Mode) -> Vec<Hold> {
        let would_hold = self.dry_run_holds.iter().filter(|_| mode == Mode::DryRun);
        self.holds.iter().chain(would_hold).cloned().collect()
    }

    pub fn has_warned_of(&self, symptom: &Symptom) -> bool {
        self.warned
            .iter()
            .any(|(signal, gpu)| symptom.is_about(*signal, gpu.as_ref()))
    }

    pub fn blocks_jobs(&self) -> bool {
        let blocks = |hold: &Hold| hold.drain.certainty == Certainty::Certain || !self.storm;
        self.holds.iter().any(blocks)
    }

    /// The holds are over, but our drain may still stand.
    pub fn awaits_resume(&self) -> bool {
        self.holds.is_empty() && !self.our_drain.is_empty() && self.our_drain.lifted.is_none()
    }

    pub fn known(&self, gpu: &GpuId) -> Option<&KnownGpu> {
        self.gpus.iter().find(|known| known.id.is(gpu))
    }

    pub fn open_run(&mut self, job: JobId) -> Option<&mut Run> {
        self.runs
            .iter_mut()
            .find(|run| run.job == job && run.ended.is_none())
    }
}
