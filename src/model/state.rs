//! What a node remembers between hooks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Cause, Cursor, DrainStatus, DueComment, GpuId, Hold, JobId, KernelEvent, KnownFabricManager,
    KnownGpu, KnownSiteCheck, Leftover, LogGap, Mode, Moment, OurDrain, PastHold, Policy,
    Published, Record, Remedy, RepairAttempt, Run, RunningTime, Signal, StandingWarning, Symptom,
    Uptime, released,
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
    /// Parts of the kernel log that the ring has lost, and that the journal has yet to hand over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread_gaps: Vec<LogGap>,
    /// The end of the latest incident, while more of it may still be logged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_incident: Vec<KernelEvent>,
    /// In this boot, since the node last had a hold.
    pub link_mask_failures: u64,
    pub gpus: Vec<KnownGpu>,
    pub fabric_manager: KnownFabricManager,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<Leftover>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub site_checks: BTreeMap<String, KnownSiteCheck>,

    #[serde(with = "released::items")]
    pub holds: Vec<Hold>,
    /// What would hold the node outside dry-run mode. These never keep a job away.
    #[serde(with = "released::items")]
    pub dry_run_holds: Vec<Hold>,
    pub last_serial: u64,
    #[serde(rename = "strikes", with = "released::items")]
    pub past_holds: Vec<PastHold>,
    /// Standing warnings, so that each is logged once.
    #[serde(flatten, with = "released::warnings")]
    pub warned: Vec<(Signal, Option<GpuId>)>,
    /// Of every source, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<StandingWarning>,
    #[serde(skip_serializing_if = "Published::is_blank")]
    pub published: Published,

    #[serde(rename = "claim")]
    pub our_drain: OurDrain,
    /// [`Self::is_in_a_storm`] as of the last decision, for those who read the saved state.
    pub storm: bool,
    pub repair: Option<RepairAttempt>,
    /// [`Self::is_out_for_repair`] as the latest inspection began.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_out_for_repair: bool,
    pub pause: Option<Pause>,

    /// Runs in progress, and those that ended so recently that a late Xid could still be theirs.
    pub runs: Vec<Run>,
    /// The latest jobs to end, with their restart counts, to know an epilog that Slurm repeats.
    pub ended_jobs: Vec<(JobId, u32)>,
    pub comments_due: Vec<DueComment>,
    /// When each of the last hour's `application` verdicts was queued for accounting.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub application_verdicts: Vec<RunningTime>,

    /// Whether the last probe could not read NVML or the kernel log.
    pub blind: bool,
    pub totals: Totals,
    /// Slurm's name for the node, as of the last probe.
    pub node: Option<String>,
    /// As slurmd last gave it to a job's script. It gives the health check none.
    pub slurm_conf: Option<PathBuf>,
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
    pub fn add(&mut self, other: &Self) {
        self.drains += other.drains;
        self.hardware_runs += other.hardware_runs;
        self.repairs += other.repairs;
        self.failed_repairs += other.failed_repairs;
    }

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
            .map(|last| last.uptime.since_boot());
        self.time_in_earlier_boots.plus(uptime.unwrap_or_default())
    }

    pub fn mode(&self, policy: &Policy) -> Mode {
        if self.pause.is_some() {
            Mode::DryRun
        } else {
            policy.mode
        }
    }

    /// Those of dry-run mode too, whatever the mode is now.
    pub fn all_holds(&self) -> impl Iterator<Item = &Hold> {
        self.holds.iter().chain(&self.dry_run_holds)
    }

    /// The holds that count in this mode.
    pub fn holds_in(&self, mode: Mode) -> Vec<Hold> {
        let would_hold = self.dry_run_holds.iter().filter(|_| mode == Mode::DryRun);
        self.holds.iter().chain(would_hold).cloned().collect()
    }

    pub fn has_warned_of(&self, symptom: &Symptom) -> bool {
        if let Some(name) = &symptom.site_check {
            return self.site_checks.get(name).is_some_and(|known| known.warns);
        }
        self.warned
            .iter()
            .any(|(signal, gpu)| symptom.is_about(*signal, gpu.as_ref()))
    }

    /// Whether a prolog turns its job away. Everything that says so asks here.
    pub fn turns_jobs_away(&self, policy: &Policy) -> bool {
        let counts = |hold: &Hold| hold.status != DrainStatus::Withheld;
        self.mode(policy) == Mode::Enforce && self.holds.iter().any(counts)
    }

    /// Whether a drain is withheld because the cluster has spent its budget.
    pub fn is_in_a_storm(&self) -> bool {
        self.has_a_drain(&DrainStatus::Withheld)
    }

    pub fn has_a_drain(&self, status: &DrainStatus) -> bool {
        self.holds.iter().any(|hold| hold.status == *status)
    }

    /// The holds are over, but our drain may still stand.
    pub fn awaits_resume(&self) -> bool {
        self.holds.is_empty() && !self.our_drain.is_empty() && self.our_drain.lifted.is_none()
    }

    /// From a hold that needs more than a wait until the node is resumed. Anybody may repair it meanwhile.
    pub fn is_out_for_repair(&self) -> bool {
        let needs_repair = |hold: &Hold| hold.drain.remedy != Remedy::Wait;
        let is_out = !self.holds.is_empty() || self.awaits_resume();
        self.holds.iter().any(needs_repair) || (self.was_out_for_repair && is_out)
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
