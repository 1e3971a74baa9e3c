//! One look at a node.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Gpu, GpuId, KernelLog, Moment, NvmlCode, PciAddress, Policy, SiteReport, State, Uptime,
};

/// The version of all JSON that gpuvet prints, snapshots included.
pub const SCHEMA: u32 = 1;

/// Everything that a verdict depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub node: String,
    pub observation: Observation,
    pub policy: Policy,
    pub state: State,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub now: Moment,
    pub log: KernelLog,
    /// `None` when only the log was read: at a step, or during a repair.
    pub hardware: Option<Hardware>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub site_checks: Vec<SiteReport>,
}

impl Observation {
    pub fn gpus(&self) -> &[Gpu] {
        self.hardware
            .as_ref()
            .map_or(&[], |hardware| &hardware.probe.gpus)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    pub host: Host,
    pub probe: Probe,
}

/// What `/proc` and `/sys` say, without waking the driver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// In address order.
    pub bus: Vec<BusGpu>,
    pub nvswitches: usize,
    pub module_version: Option<String>,
    pub nvlink_disabled: bool,
    pub xid_logging_disabled: bool,
    /// `None` where it was not looked for, or where other users' processes are hidden from us.
    pub fabric_manager_running: Option<bool>,
    pub fabric_manager: Option<Process>,
    /// As in a container, where NVML silently leaves out the processes that we cannot see.
    /// `None` where no process was looked for.
    pub processes_hidden: Option<bool>,
}

/// One run of a program. Within a boot, no two have both the same pid and the same start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// In clock ticks since the boot.
    pub started: u64,
}

impl Host {
    /// Whether this GPU is lent to a virtual machine.
    pub fn has_passed_through(&self, gpu: &GpuId) -> bool {
        self.bus
            .iter()
            .any(|device| Some(device.pci) == gpu.pci && device.owner == BusOwner::Passthrough)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BusGpu {
    pub pci: PciAddress,
    pub owner: BusOwner,
    pub numa_node: Option<u32>,
    pub cpus: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BusOwner {
    /// NVML should see it.
    Us,
    /// Bound to vfio or pci-stub, for a virtual machine.
    Passthrough,
    /// A display card without NVIDIA's driver, which may never have been meant for jobs.
    Display,
}

/// How much a probe reads.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Depth {
    /// What the checks need.
    #[default]
    Gate,
    /// Also wiring, topology and part numbers.
    Survey,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Probe {
    /// By `CLOCK_BOOTTIME`. It orders the probes of hooks that overlap.
    pub began: Uptime,
    pub depth: Depth,
    pub end: ProbeEnd,
    pub driver_version: Option<String>,
    pub gpus: Vec<Gpu>,
    /// GPUs kept from us on purpose, by a device cgroup or the driver's exclusion list.
    pub hidden: Vec<PciAddress>,
}

impl Probe {
    /// Whether it could read this GPU's processes.
    pub fn has_listed(&self, id: &GpuId) -> bool {
        let mut gpus = self.gpus.iter();
        gpus.any(|gpu| gpu.id.is(id) && gpu.processes.value().is_some())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeEnd {
    /// The node has no GPU to look at.
    #[default]
    NotNeeded,
    Finished,
    /// NVML loaded but would not start.
    InitFailed(NvmlCode),
    Hung(Duration),
    /// Our own trouble, such as a missing library. It says nothing about the GPUs.
    CouldNotRun(String),
}
