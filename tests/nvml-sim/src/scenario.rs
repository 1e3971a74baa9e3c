//! The state of one simulated machine. Wherever a reading is `None`, NVML says "not supported".

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Call, Effect, Fault, code::Code};

/// A driver and its GPUs. Start from [`crate::Board::scenario`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    pub driver: String,
    /// The newest struct version that `nvmlDeviceGetGpuFabricInfoV` accepts.
    pub fabric_version: u32,
    /// What each call costs. Calls on different threads overlap, unless it serves one at a time.
    pub latency: Duration,
    #[serde(default)]
    pub serves_one_at_a_time: bool,
    /// What `nvmlInit_v2` costs on top of that.
    pub init_latency: Duration,
    /// A file that gains a line, the function's name, at each call after the init.
    pub call_log: Option<PathBuf>,
    /// In NVML's order.
    pub gpus: Vec<Gpu>,
    /// Where several apply, the last wins.
    pub faults: Vec<Fault>,
    /// Symbols that `dlsym` does not find.
    pub missing_symbols: BTreeSet<String>,
}

impl Scenario {
    /// Makes a call misbehave.
    pub fn inject(&mut self, fault: Fault) {
        self.faults.push(fault);
    }

    /// Every call on this GPU fails with `code`, from the handle lookup on.
    pub fn lose_gpu(&mut self, gpu: usize, code: Code) {
        self.inject(Fault::every_call(Effect::Error(code)).on_gpu(gpu));
    }

    /// Takes a function out of the library, as in an older driver.
    pub fn remove_symbol(&mut self, call: Call) {
        self.missing_symbols.insert(call.symbol().to_owned());
    }
}

/// One GPU. Numbers that stand for NVML enums are kept raw, so that any value can be tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    pub name: String,
    pub uuid: String,
    pub serial: String,
    pub vbios: String,
    pub part_number: String,
    pub minor: u32,
    pub module_id: Option<u32>,
    pub pci: PciAddress,
    pub device_id: u16,
    pub architecture: u32,
    pub numa_node: u32,
    pub persistence: bool,
    /// 0 bare metal, 1 pass-through, 2 vGPU.
    pub virtualization: u32,
    /// Whether MIG mode is on. As on real GPUs, the remap call is then unsupported.
    pub mig: Option<bool>,
    pub mig_instances: Vec<MigInstance>,
    /// Every link position, wired or not.
    pub links: Vec<Link>,
    /// NVML's enum: 4 is NVLink 3, 6 is NVLink 4, 7 is NVLink 5. It decides which counters exist.
    pub link_version: u32,
    /// In MB/s.
    pub link_speed: u32,
    /// Whether each link to a Grace CPU is up.
    pub c2c_links: Vec<bool>,
    pub memory: Memory,
    pub fabric: Option<Fabric>,
    pub platform: Option<Platform>,
    /// 0 none, 1 reset, 2 reboot, and so on.
    pub recovery_action: Option<u32>,
    /// In degrees Celsius.
    pub temperature: u32,
    /// The GPU shuts down three degrees above this.
    pub slowdown_temperature: u32,
    pub clock_reasons: u64,
    pub pcie: Pcie,
    pub ecc: Option<bool>,
    /// 0 default, 2 prohibited, 3 exclusive.
    pub compute_mode: u32,
    /// In milliwatts.
    pub power_limit: Option<u32>,
    pub processes: Vec<Process>,
}

/// A process that has a context on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub bytes: u64,
    /// The one of NVML's three lists that shows it.
    pub list: Call,
    pub gpu_instance_id: Option<u32>,
    /// Whether it is listed only while this machine has a live process with its pid.
    pub is_real: bool,
}

impl Process {
    /// A CUDA program with 70 GiB, which stays until the scenario changes.
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            bytes: 70 << 30,
            list: Call::ComputeProcesses,
            gpu_instance_id: None,
            is_real: false,
        }
    }
}

/// A device on the PCI bus. It prints as in an Xid line: `0000:4c:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(u32, u8)", into = "(u32, u8)")] // Each link has one: keep it quick to read.
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
}

impl From<(u32, u8)> for PciAddress {
    fn from((domain, bus): (u32, u8)) -> Self {
        Self { domain, bus }
    }
}

impl From<PciAddress> for (u32, u8) {
    fn from(address: PciAddress) -> Self {
        (address.domain, address.bus)
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:00", self.domain, self.bus)
    }
}

/// One slice of a GPU in MIG mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MigInstance {
    pub uuid: String,
    pub gpu_instance_id: u32,
}

/// One NVLink position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub state: LinkState,
    /// What it is wired to. NVML tells only while the link is not down.
    pub peer: Option<Peer>,
    #[serde(default, skip_serializing_if = "LinkErrors::is_clean")]
    pub errors: LinkErrors,
}

/// The values of field 165. The plain state call says "enabled" only for `Up`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkState {
    Down = 0,
    Up = 1,
    Asleep = 2,
    TrafficDisabled = 3,
}

/// The far end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Peer {
    Gpu(PciAddress),
    /// An NVSwitch on this node's PCI bus.
    Switch(PciAddress),
    /// An NVSwitch that this node cannot see, as in a rack's switch tray.
    RemoteSwitch,
}

/// A link's error counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkErrors {
    /// Field 161, through Hopper.
    pub replays: u64,
    /// Field 162 through Hopper, then 213.
    pub recoveries: u64,
    /// Field 163, through Hopper.
    pub crc: u64,
    /// Field 214, from NVLink 5.
    pub failed_recoveries: u64,
    /// Field 220, from NVLink 5: `(3, 9)` is 3e-9, and `None` is no errors.
    pub bit_error_rate: Option<(u8, u8)>,
}

impl LinkErrors {
    fn is_clean(&self) -> bool {
        *self == Self::default()
    }
}

/// A GPU's memory and its errors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub bytes: u64,
    /// Volatile ECC count, field 3.
    pub corrected: Option<u64>,
    /// Volatile ECC count, field 4.
    pub uncorrected: Option<u64>,
    pub remaps: Option<Remaps>,
    pub retired_pages: Option<RetiredPages>,
    pub sram_threshold_exceeded: Option<bool>,
    pub channel_repair_pending: Option<bool>,
    pub tpc_repair_pending: Option<bool>,
    pub unrepairable: Option<bool>,
}

/// Row remapping, from Ampere on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remaps {
    pub corrected: u32,
    pub uncorrected: u32,
    pub pending: bool,
    pub failed: bool,
    /// Banks by spare rows left: max, high, partial, low, none.
    pub histogram: [u32; 5],
}

/// Page retirement, before Ampere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RetiredPages {
    pub single_bit: u32,
    pub double_bit: u32,
    pub pending: bool,
}

/// A GPU's place in the NVLink fabric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fabric {
    /// 0 unsupported, 1 not started, 2 in progress, 3 complete.
    pub state: u8,
    pub status: Code,
    pub cluster_uuid: [u8; 16],
    pub clique: u32,
    pub health_mask: u32,
    /// 0 unsupported, 1 healthy, 2 unhealthy, 3 limited capacity.
    pub summary: u8,
}

/// A GPU's place in its rack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Platform {
    pub ib_guid: u64,
    pub chassis_serial: String,
    pub slot: u8,
    pub tray: u8,
    pub host: u8,
    pub peer_type: u8,
}

/// A GPU's PCIe link.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pcie {
    pub width: u32,
    pub max_width: u32,
    pub generation: u32,
    pub max_generation: u32,
    pub replays: u32,
}

impl Gpu {
    /// This GPU's row remapping. Panics on a GPU that has none.
    pub fn remaps(&mut self) -> &mut Remaps {
        self.memory
            .remaps
            .as_mut()
            .expect("this GPU does not remap rows")
    }

    /// This GPU's retired pages. Panics on a GPU that retires none.
    pub fn retired_pages(&mut self) -> &mut RetiredPages {
        self.memory
            .retired_pages
            .as_mut()
            .expect("this GPU does not retire pages")
    }

    /// This GPU's fabric state. Panics on a GPU that reports none.
    pub fn fabric(&mut self) -> &mut Fabric {
        self.fabric.as_mut().expect("this GPU reports no fabric")
    }

    /// Switches MIG on, with this many instances. That takes the GPU's links down and suspends
    /// its fabric registration.
    pub fn enable_mig(&mut self, instances: u32) {
        self.mig = Some(true);
        self.mig_instances = (1..=instances)
            .map(|id| MigInstance {
                uuid: self
                    .uuid
                    .replace("GPU-", "MIG-")
                    .replace("-0000-", &format!("-{id:04x}-")),
                gpu_instance_id: id,
            })
            .collect();
        for link in &mut self.links {
            link.state = LinkState::Down;
        }
        if let Some(fabric) = &mut self.fabric {
            fabric.state = fabric.state.min(1);
        }
    }
}
