//! What the kernel log says about GPUs.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{BootId, PciAddress, PciRoute, Uptime};

/// A record's number in the kernel log. It starts from zero at each boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sequence(pub u64);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    Xid,
    /// An NVSwitch error.
    Sxid,
    FallenOffBus,
    InitFailed,
    UvmFatal,
    GspUnresponsive,
    ResetRequired,
    ApiMismatch,
    /// An uncorrectable error, or a containment, on a GPU's PCIe link.
    PcieError,
    IommuFault,
    /// The driver would not take the GPU on.
    GpuRefused,
    /// A GPU's firmware did not say which of its NVLinks have a far end.
    LinkMask,
    FabricManagerAbort,
    ImexAbort,
    /// IMEX has lost another node.
    ImexPeerLost,
    DriverOops,
    HungTask,
    SoftLockup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EventName {
    pub kind: EventKind,
    pub code: Option<u32>,
}

impl EventName {
    pub fn xid(self) -> Option<u32> {
        self.code.filter(|_| self.kind == EventKind::Xid)
    }
}

impl fmt::Display for EventName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.kind, self.code) {
            (EventKind::Xid, Some(code)) => write!(f, "Xid {code}"),
            (EventKind::Sxid, Some(code)) => write!(f, "SXid {code}"),
            (EventKind::FallenOffBus, _) => write!(f, "lost"),
            (EventKind::UvmFatal, _) => write!(f, "UVM"),
            (EventKind::GspUnresponsive, _) => write!(f, "GSP"),
            (EventKind::PcieError, _) => write!(f, "PCIe"),
            (EventKind::IommuFault, _) => write!(f, "IOMMU"),
            (EventKind::LinkMask, _) => write!(f, "NVLink"),
            (EventKind::FabricManagerAbort | EventKind::ImexAbort | EventKind::ImexPeerLost, _) => {
                write!(f, "fabric")
            }
            (EventKind::DriverOops | EventKind::HungTask | EventKind::SoftLockup, _) => {
                write!(f, "kernel")
            }
            _ => write!(f, "driver"),
        }
    }
}

/// One fault in the kernel log. The process name, which a user chooses, is already gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub name: EventName,
    /// The GPU's address or, in an SXid, the switch's.
    pub pci: Option<PciAddress>,
    pub mig_instance: Option<u32>,
    /// The driver's own words after its header, the whole of a line about a PCI device, or the
    /// driver's function in a call trace.
    pub text: String,
}

impl Message {
    pub fn unnumbered(kind: EventKind, pci: Option<PciAddress>, text: &str) -> Self {
        Self {
            name: EventName { kind, code: None },
            pci,
            mig_instance: None,
            text: text.to_owned(),
        }
    }

    /// `None` for a fault of the whole node.
    pub fn gpu(&self) -> Option<PciAddress> {
        self.pci.filter(|_| self.name.kind != EventKind::Sxid)
    }
}

/// Much as the kernel printed it.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use EventKind::*;
        let text = &self.text;
        match (self.name.kind, self.name.code, self.pci) {
            (Xid, Some(code), Some(pci)) => {
                write!(f, "NVRM: Xid (PCI:{pci}): {code}, {text}")
            }
            (_, Some(code), Some(pci)) => write!(f, "SXid (PCI:{pci}.0): {code}, {text}"),
            (PcieError | IommuFault | DriverOops | HungTask | SoftLockup, ..) => f.write_str(text),
            (GpuRefused, ..) if text.starts_with("nvidia") => f.write_str(text),
            (_, _, Some(pci)) => write!(f, "NVRM: GPU {pci}.0: {text}"),
            (_, _, None) => write!(f, "NVRM: {text}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelEvent {
    pub sequence: Sequence,
    pub at: Uptime,
    pub message: Message,
}

/// As `dmesg` prints it.
impl fmt::Display for KernelEvent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let seconds = self.at.since_boot().as_secs_f64();
        write!(f, "[{seconds:.6}] {}", self.message)
    }
}

/// Why the kernel is printing a call trace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trace {
    Oops,
    HungTask,
    SoftLockup,
}

/// What the lines read so far mean for the next ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unfinished {
    /// A call trace that has not shown the driver yet.
    pub trace: Option<Trace>,
    /// Its list of frames has begun.
    pub in_frames: bool,
    /// The first of the two lines of a link-mask failure has come.
    pub link_mask: bool,
    /// The kernel is telling every device below a port of an error that may be any one's.
    pub shared_port_error: bool,
}

/// How far the kernel log has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub boot: BootId,
    /// The first record not yet read.
    pub next: Sequence,
    /// The kernel's own stamp on the last record read. The journal has no sequence numbers, only this.
    pub last_stamp: u64,
    #[serde(default)]
    pub unfinished: Unfinished,
    /// Where the GPUs were in this boot, to know which of them a port's error concerns.
    #[serde(default)]
    pub gpu_routes: Vec<PciRoute>,
}

/// The part of the kernel log that was new to one reader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelLog {
    pub events: Vec<KernelEvent>,
    /// Records that were overwritten before anyone read them.
    pub gaps: Vec<Range<Sequence>>,
    pub end: Cursor,
    /// Why the log could not be read, if so.
    pub unreadable: Option<String>,
    /// After a crash, what the journal kept of the boot before.
    pub before_crash: Vec<KernelEvent>,
    /// The gaps that the journal failed to hand over, or had no time to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread_gaps: Vec<LogGap>,
    /// What it had for gaps that earlier hooks left unread.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recovered: Vec<RecoveredGap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_trouble: Option<String>,
}

impl KernelLog {
    /// Whether it has a GPU's error, or may have lost one.
    pub fn has_news(&self) -> bool {
        !self.events.is_empty() || !self.gaps.is_empty()
    }
}

/// Records that only the journal may still have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogGap {
    pub boot: BootId,
    /// The kernel's stamps on the missing records lie in this range.
    pub stamps: Range<u64>,
    /// What the records before them left open.
    #[serde(default)]
    pub unfinished: Unfinished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoveredGap {
    pub gap: LogGap,
    pub events: Vec<KernelEvent>,
    /// What is still unread.
    pub rest: Option<LogGap>,
}
