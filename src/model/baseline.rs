//! What the node showed before: each GPU while it still answered, and the Fabric Manager.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Board, BootId, ByLink, FarEnd, Gpu, GpuId, LinkCounter, LinkIndex, NormalSettings, Process,
    Reading, Uptime,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownGpu {
    pub id: GpuId,
    pub board: Board,
    pub serial: Option<String>,
    pub part_number: Option<String>,
    pub vbios: Option<String>,
    pub module: Option<u32>,
    /// Whether a probe can see a pending remap or page retirement for itself.
    pub reports_pending_remaps: bool,
    /// Every link seen working, with its far end once a survey has asked.
    pub links: ByLink<Option<FarEnd>>,
    /// Those of `links` that the latest reading did not show working.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links_not_up: Vec<LinkIndex>,
    /// What the latest probe warned of, on this GPU or on the whole node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub has_been_in_a_fabric: bool,
    pub hottest_celsius: Option<u32>,
    pub best_pcie_width: Option<u32>,
    pub best_pcie_generation: Option<u32>,
    pub settings: NormalSettings,
    /// Forgotten at each boot, when the driver's counters restart.
    pub counts: Counts,
}

/// The last good reading of each counter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// The only time that the first release saves, for all counters together.
    read_at: Uptime,
    pub links: BTreeMap<LinkCounter, ByLink<u64>>,
    corrected_errors: Option<u64>,
    corrected_errors_read_at: Option<Uptime>,
    pub uncorrectable_errors: Option<u64>,
    pcie_replays: Option<u64>,
    pcie_replays_read_at: Option<Uptime>,
}

/// A counter that is judged by its rate. It has a time of its own, since any one read can fail.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimedCount {
    pub count: u64,
    pub read_at: Uptime,
}

impl Counts {
    /// When the GPU last answered, if it has in this boot.
    pub fn read_at(&self) -> Option<Uptime> {
        Some(self.read_at).filter(|at| *at != Uptime::default())
    }

    pub fn corrected_errors(&self) -> Option<TimedCount> {
        self.timed(self.corrected_errors, self.corrected_errors_read_at)
    }

    pub fn pcie_replays(&self) -> Option<TimedCount> {
        self.timed(self.pcie_replays, self.pcie_replays_read_at)
    }

    fn timed(&self, count: Option<u64>, read_at: Option<Uptime>) -> Option<TimedCount> {
        Some(TimedCount {
            count: count?,
            read_at: read_at.unwrap_or(self.read_at),
        })
    }

    /// A reading that failed leaves the last good one in place, with its time.
    pub fn learn(&mut self, gpu: &Gpu, now: Uptime) {
        let latest = |read: &Reading<u64>, kept: Option<TimedCount>| {
            let kept = kept.map(|kept| (kept.count, kept.read_at));
            read.value().map(|count| (*count, now)).or(kept).unzip()
        };
        (self.corrected_errors, self.corrected_errors_read_at) =
            latest(&gpu.memory.corrected_errors, self.corrected_errors());
        (self.pcie_replays, self.pcie_replays_read_at) =
            latest(&gpu.condition.pcie_replays, self.pcie_replays());
        if let Some(count) = gpu.memory.uncorrectable_errors.value() {
            self.uncorrectable_errors = Some(*count);
        }
        for (counter, values) in &gpu.nvlink.counters {
            self.links.entry(*counter).or_default().extend(values);
        }
        self.read_at = now;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownFabricManager {
    /// In any boot.
    pub was_seen: bool,
    /// The boot that the other fields speak of.
    pub boot: BootId,
    pub last_process: Option<Process>,
    pub missing_since: Option<Uptime>,
    pub gpus_joined: Joined,
}

/// Under which Fabric Manager the GPUs joined their fabric. They stay joined until they are reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Joined {
    #[default]
    NotYet,
    UnderThisOne,
    UnderAnEarlierOne,
}

impl KnownFabricManager {
    /// For when the GPUs have been reset, and so have joined afresh.
    pub fn forget_restart(&mut self) {
        self.gpus_joined = Joined::NotYet;
    }
}
