//! Every line with no number that matters, in one table.
//!
//! A pattern is matched from the first byte after its header. Some of the kernel's lines open with a
//! process's name, so whatever can lead to a drain must be more than a name's 15 bytes can imitate.

use itertools::Itertools;

use crate::model::{EventKind, Trace};

/// What surrounds a pattern's words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Header {
    /// `NVRM: `, and perhaps the name of a function.
    Driver,
    /// `NVRM: GPU 0000:4c:00.0: `, in any of its spellings.
    Gpu,
    /// A driver's name and its device's address, as in `pcieport 0000:16:01.0: AER: `.
    Device,
    /// Nothing.
    Bare,
    /// Nothing before them, and the line ends as only an oops does: `: 0000 [#1] SMP`.
    Oops,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// A fault of the header's GPU or, if the header has no address, of the node.
    Fault(EventKind),
    /// A fault of the device that the text names, which need not be a GPU.
    FaultOfNamed(EventKind),
    /// An uncorrectable PCIe error of the header's device.
    BusError(Severity),
    /// A port has heard of one from the device that the text names.
    BusErrorOfNamed(Severity),
    /// The header's port has cut its link, for an error of the device that the text names.
    ContainmentOfNamed,
    /// The header's device lies below a PCIe error, and its driver cannot handle one.
    NotRecovered,
    RecoveryEnds,
    Opens(Trace),
    FramesBegin,
    TraceEnds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// One transaction was lost.
    NonFatal,
    /// The link is reset or cut, under every device that it leads to.
    Fatal,
}

/// The header, the words that open the text, words that must come later in it, and what that means.
pub type Pattern = (Header, &'static str, &'static str, Meaning);

/// The two lines of one link-mask failure. Either can also come alone.
pub const LINK_MASK_FAILED: &str = "Failed to update Rx Detect Link mask";
const PEER_MASK_FAILED: &str = "postRxDetLinkMask failed";

#[rustfmt::skip]
pub const PATTERNS: &[Pattern] = {
    use {EventKind::*, Header::*, Meaning::*, Severity::*};
    &[
        (Gpu,    "GPU has fallen off the bus",           "",                      Fault(FallenOffBus)),
        (Gpu,    "has fallen off the bus",               "",                      Fault(FallenOffBus)),
        (Gpu,    "(PCI ID: ",                            "fallen off the bus",    Fault(FallenOffBus)),
        (Gpu,    "(PCI ID: ",                            "is not supported by",   Fault(GpuRefused)),
        (Gpu,    "(printing 1 of every",                 "",                      Fault(GspUnresponsive)),
        (Gpu,    "RmInitAdapter failed",                 "",                      Fault(InitFailed)),
        (Driver, "RmInitAdapter failed",                 "",                      Fault(InitFailed)),
        (Driver, "uvm encountered global fatal error",   "",                      Fault(UvmFatal)),
        (Driver, "API mismatch",                         "",                      Fault(ApiMismatch)),
        (Driver, "Assertion failed",                     "NV_ERR_RESET_REQUIRED", Fault(ResetRequired)),
        (Driver, "Check failed",                         "NV_ERR_RESET_REQUIRED", Fault(ResetRequired)),
        (Driver, LINK_MASK_FAILED,                       "",                      Fault(LinkMask)),
        (Driver, "Getting peer",                         PEER_MASK_FAILED,        Fault(LinkMask)),
        (Driver, "nvidia-fabricmanager daemon ",         "channel recovery",      Fault(FabricManagerAbort)),
        (Driver, "Abrupt nvidia-imex daemon shutdown",   "",                      Fault(ImexAbort)),
        (Driver, "nvidia-imex daemon has invoked",       "for remote node",       Fault(ImexPeerLost)),

        (Device, "probe with driver nvidia failed",      "",                      Fault(GpuRefused)),
        (Bare,   "nvidia: probe of ",                    " failed",               FaultOfNamed(GpuRefused)),

        (Device, "AMD-Vi: Event logged [IO_PAGE_FAULT",  "",                      Fault(IommuFault)),
        (Bare,   "AMD-Vi: Event logged [IO_PAGE_FAULT",  "",                      FaultOfNamed(IommuFault)),
        (Bare,   "DMAR: [DMA ",                          "] Request device [",    FaultOfNamed(IommuFault)),
        (Bare,   "arm-smmu-v3 arm-smmu-v3.",             " event: F_",            FaultOfNamed(IommuFault)),

        (Device, "PCIe Bus Error: severity=Uncorrect",   "(Fatal)",               BusError(Fatal)),
        (Device, "PCIe Bus Error: severity=Uncorrect",   "(Non-Fatal)",           BusError(NonFatal)),
        (Device, "DPC: containment event",               " received from ",       ContainmentOfNamed),
        (Device, "DPC: containment event",               "",                      BusError(Fatal)),
        (Device, "Uncorrect",                            "(Fatal) error",         BusErrorOfNamed(Fatal)),
        (Device, "Uncorrect",                            "(Non-Fatal) error",     BusErrorOfNamed(NonFatal)),
        (Device, "can't recover (no error_detected",     "",                      NotRecovered),
        (Device, "Can't recover (no error_detected",     "",                      NotRecovered),
        (Device, "device recovery ",                     "",                      RecoveryEnds),
        (Device, "Device recovery ",                     "",                      RecoveryEnds),

        (Bare,   "BUG: kernel NULL pointer dereference", "",                      Opens(Trace::Oops)),
        (Bare,   "BUG: unable to handle ",               "",                      Opens(Trace::Oops)),
        (Bare,   "Unable to handle kernel ",             "",                      Opens(Trace::Oops)),
        (Oops,   "Oops: ",                               "",                      Opens(Trace::Oops)),
        (Oops,   "general protection fault",             "",                      Opens(Trace::Oops)),
        (Oops,   "invalid opcode: ",                     "",                      Opens(Trace::Oops)),
        (Oops,   "divide error: ",                       "",                      Opens(Trace::Oops)),
        (Oops,   "stack segment: ",                      "",                      Opens(Trace::Oops)),
        (Oops,   "Internal error: ",                     "",                      Opens(Trace::Oops)),
        (Bare,   "INFO: task ",                          " for more than ",       Opens(Trace::HungTask)),
        (Bare,   "watchdog: BUG: soft lockup",           "",                      Opens(Trace::SoftLockup)),
        (Bare,   "NMI watchdog: BUG: soft lockup",       "",                      Opens(Trace::SoftLockup)),
        (Bare,   "Call Trace:",                          "",                      FramesBegin),
        (Bare,   "Call trace:",                          "",                      FramesBegin),
        (Bare,   "</TASK>",                              "",                      TraceEnds),
        (Bare,   "---[ end trace ",                      "",                      TraceEnds),
        (Bare,   "------------[ cut here ]",             "",                      TraceEnds),
        (Bare,   "WARNING: CPU: ",                       "",                      TraceEnds),
    ]
};

/// What `text`, the words after such a header, means.
pub fn meaning(header: Header, text: &str) -> Option<Meaning> {
    let fits = |(wanted, opening, later, _): &&Pattern| {
        *wanted == header
            && text
                .strip_prefix(opening)
                .is_some_and(|rest| rest.contains(later))
    };
    PATTERNS.iter().find(fits).map(|(.., meaning)| *meaning)
}

/// Plain strings, of which every line that matters to a [`LineReader`](super::LineReader) holds one.
///
/// A search for them can go before the reader, which comes to the same result without the other lines.
pub fn markers() -> impl Iterator<Item = &'static str> {
    const NUMBERED: &str = "Xid (";
    const FRAME: &str = " [nvidia";
    let rarer_part = |(_, opening, later, _): &Pattern| {
        std::cmp::max_by_key(*later, *opening, |words| words.len())
    };
    let unnumbered = PATTERNS.iter().map(rarer_part);
    [NUMBERED, FRAME].into_iter().chain(unnumbered).unique()
}
