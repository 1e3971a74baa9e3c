//! What each GPU showed while it still answered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Board, ByLink, FarEnd, GpuId, LinkCounter, Uptime};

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
    pub hottest_celsius: Option<u32>,
    pub best_pcie_width: Option<u32>,
    pub best_pcie_generation: Option<u32>,
    /// Forgotten at each boot, when the driver's counters restart.
    pub counts: Counts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub read_at: Uptime,
    pub links: BTreeMap<LinkCounter, ByLink<u64>>,
    pub corrected_errors: Option<u64>,
    pub uncorrectable_errors: Option<u64>,
    pub pcie_replays: Option<u64>,
}
