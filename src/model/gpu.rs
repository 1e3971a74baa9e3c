//! Everything that one probe reads from one GPU.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{GpuId, GpuProcess, GpuSettings, GpuUuid, NvmlCode, PciAddress, Reading};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub id: GpuId,
    pub response: Response,
    /// The gravest of [`NvmlCode::ALARMS`] that any query returned.
    pub alarm: Option<NvmlCode>,
    pub board: Board,
    pub memory: Memory,
    pub nvlink: Nvlink,
    pub fabric: Reading<Fabric>,
    pub condition: Condition,
    pub settings: GpuSettings,
    pub processes: Reading<Vec<GpuProcess>>,
    /// A gate probe stops at the first peer that it can reach; a survey lists them all.
    pub peers: Vec<Peer>,
    /// Read by a survey only.
    pub inventory: Option<Inventory>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Response {
    #[default]
    Unfinished,
    /// NVML counts this GPU but gives no handle for it.
    Refused(NvmlCode),
    Complete,
}

impl Gpu {
    pub fn has_mig(&self) -> bool {
        self.board.mig == Reading::Value(true)
    }

    pub fn is_lost(&self) -> bool {
        // A GPU that fell off the bus often fails its lookup with "unknown error".
        self.alarm == Some(NvmlCode::GPU_LOST)
            || self.response == Response::Refused(NvmlCode::UNKNOWN)
    }

    /// To a fabric, whether or not it has joined it yet.
    pub fn is_attached(&self) -> bool {
        let fabric = self.fabric.value();
        fabric.is_some_and(|fabric| fabric.state != FabricState::UNSUPPORTED)
    }

    pub fn is_joining(&self) -> bool {
        self.is_attached() && !self.has_joined()
    }

    pub fn has_joined(&self) -> bool {
        self.joined_fabric().is_some()
    }

    pub fn joined_fabric(&self) -> Option<&Fabric> {
        let fabric = self.fabric.value();
        fabric.filter(|fabric| fabric.state == FabricState::COMPLETE && fabric.status == 0)
    }
}

/// What kind of GPU this is, and how it is set up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Board {
    pub name: Option<String>,
    pub device_id: Option<u16>,
    pub architecture: Option<Architecture>,
    /// The N of `/dev/nvidiaN`.
    pub minor: Option<u32>,
    pub mig: Reading<bool>,
    pub mig_instances: Vec<MigInstance>,
}

/// NVML's number for a chip generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Architecture(pub u32);

impl Architecture {
    pub const AMPERE: Self = Self(7);
    pub const HOPPER: Self = Self(9);
    pub const BLACKWELL: Self = Self(10);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MigInstance {
    pub uuid: GpuUuid,
    /// The `GPU-I` of an Xid line.
    pub id: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub remaps: Reading<Remaps>,
    pub banks_without_spare_rows: Reading<u32>,
    pub retired_pages: Reading<RetiredPages>,
    /// ECC errors since the driver loaded.
    pub corrected_errors: Reading<u64>,
    pub uncorrectable_errors: Reading<u64>,
    pub sram_threshold_exceeded: Reading<bool>,
    pub pending_repairs: Reading<PendingRepairs>,
    pub unrepairable: Reading<bool>,
}

impl Memory {
    pub fn reports_pending_remaps(&self) -> bool {
        self.remaps.value().is_some() || self.retired_pages.value().is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remaps {
    pub corrected_rows: u64,
    pub uncorrectable_rows: u64,
    pub pending: bool,
    pub failed: bool,
}

/// What GPUs before Ampere have in place of row remaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RetiredPages {
    pub count: Option<u32>,
    pub pending: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingRepairs {
    pub channel: bool,
    pub tpc: bool,
}

pub type LinkIndex = u8;
pub type ByLink<T> = BTreeMap<LinkIndex, T>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nvlink {
    /// Only the positions that this GPU has.
    pub states: ByLink<LinkState>,
    /// Read by a survey only.
    pub far_ends: ByLink<FarEnd>,
    pub links_to_switches: Reading<u64>,
    pub counters: BTreeMap<LinkCounter, ByLink<u64>>,
    /// NVLink 5 only.
    pub bit_error_rates: ByLink<BitErrorRate>,
    /// Whether each link to a Grace CPU is up.
    pub c2c: ByLink<bool>,
}

impl Nvlink {
    pub fn working(&self) -> impl Iterator<Item = LinkIndex> {
        self.links_that_are(|state| matches!(state, LinkState::Up | LinkState::Asleep))
    }

    pub fn down(&self) -> impl Iterator<Item = LinkIndex> {
        self.links_that_are(|state| state == LinkState::Down)
    }

    pub fn unreadable(&self) -> impl Iterator<Item = LinkIndex> {
        self.links_that_are(|state| state == LinkState::Unreadable)
    }

    fn links_that_are(&self, wanted: fn(LinkState) -> bool) -> impl Iterator<Item = LinkIndex> {
        let matching = self.states.iter().filter(move |(_, state)| wanted(**state));
        matching.map(|(link, _)| *link)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LinkState {
    Up,
    /// In a low-power state, which is healthy.
    Asleep,
    /// Dead or never wired: NVML cannot tell which.
    Down,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FarEnd {
    Gpu(Option<PciAddress>),
    Switch(Option<PciAddress>),
    Unknown,
}

impl fmt::Display for FarEnd {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpu(Some(pci)) => write!(f, "GPU {pci}"),
            Self::Gpu(None) => write!(f, "a GPU"),
            Self::Switch(Some(pci)) => write!(f, "switch {pci}"),
            Self::Switch(None) => write!(f, "a switch"),
            Self::Unknown => write!(f, "an unknown device"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkCounter {
    Replays,
    CrcErrors,
    Recoveries,
    /// NVLink 5 only.
    FailedRecoveries,
}

/// A rate as the driver packs it: a mantissa in bits 8 to 11, over a power of ten in the low byte.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BitErrorRate(pub u64);

impl BitErrorRate {
    pub fn per_bit(self) -> f64 {
        let [exponent, mantissa, ..] = self.0.to_le_bytes();
        if exponent == u8::MAX {
            return 0.0;
        }
        f64::from(mantissa & 0xF) / 10f64.powi(exponent.into())
    }
}

/// A GPU's membership of an NVSwitch fabric, from Hopper on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fabric {
    pub state: FabricState,
    /// An NVML return code. It means something only once the state is complete.
    pub status: u32,
    /// All zeros on a fabric that ends at the node.
    pub cluster_uuid: String,
    pub clique: u32,
    pub health_mask: Option<u32>,
    pub health_summary: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FabricState(pub u8);

impl FabricState {
    pub const UNSUPPORTED: Self = Self(0);
    pub const NOT_STARTED: Self = Self(1);
    pub const IN_PROGRESS: Self = Self(2);
    pub const COMPLETE: Self = Self(3);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// The repair that the driver itself asks for.
    pub recovery_action: Reading<u64>,
    pub celsius: Reading<u32>,
    pub clock_reasons: Reading<u64>,
    pub pcie_width: Reading<u32>,
    /// The best generation that GPU and slot agree on. The current one drops whenever the GPU idles.
    pub pcie_generation: Reading<u32>,
    pub pcie_replays: Reading<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub index: u32,
    /// NVML's peer-to-peer status over NVLink: 0 means that it works.
    pub nvlink_status: Reading<u32>,
    /// NVML's level of the nearest common PCIe ancestor. Read by a survey only.
    pub pcie_ancestor: Reading<u32>,
}

/// Facts that no check needs, for the views and for a vendor's ticket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub serial: Option<String>,
    pub part_number: Option<String>,
    pub vbios: Option<String>,
    /// The module's position on its baseboard, which does not follow the index.
    pub module: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub persistence: Option<bool>,
    /// NVML's enumeration: 4 is NVLink 3, 6 is NVLink 4, 7 is NVLink 5.
    pub link_versions: ByLink<u32>,
    pub link_megabytes_per_second: ByLink<u64>,
    pub platform: Option<Platform>,
}

/// Where a GPU sits in a rack, from Blackwell on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Platform {
    pub ib_guid: String,
    pub chassis_serial: String,
    pub slot: u8,
    pub tray: u8,
    pub host: u8,
}
