//! Decides what one message means: the catalog first, then its text, then the site's word.

use super::{catalog, registers};
use crate::model::{Blame, Certainty, Class, ClassOverrides, EventKind, Message, Rank};

/// One link-mask failure can be passing. From this many on, the firmware is taken to be stuck.
const LINK_MASK_FAILURES_TO_DRAIN: u64 = 3;

/// What is known about the GPU that a message names.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuTraits {
    /// The bits of Xid 74 are documented for Hopper alone.
    pub is_hopper: bool,
    /// If so, the live flag decides and Xid 63 only warns: the flag clears at a reset, the log does not.
    pub reports_pending_remaps: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub class: Class,
    pub summary: String,
    pub rank: Rank,
    /// `None` if it cannot have ended a job.
    pub blame: Option<Blame>,
    /// A healthy GPU logs this too, when a peer fails.
    pub may_be_an_echo: bool,
    /// An inferred fault drains within the budget, and never makes a job's cause `hardware`.
    pub certainty: Certainty,
    /// An Xid that, just before on the same GPU, shows that a program may have caused this one.
    pub excused_by: Option<u32>,
}

impl Assessment {
    /// For a fault of this kind that has come `times` times in one boot, this time included.
    pub fn repeated(mut self, kind: EventKind, times: u64) -> Self {
        if kind == EventKind::LinkMask && times >= LINK_MASK_FAILURES_TO_DRAIN {
            self.class = Class::Reboot;
        }
        self
    }
}

pub fn assess(message: &Message, gpu: GpuTraits, overrides: &ClassOverrides) -> Assessment {
    let entry = catalog::entry(message.name);
    let (class, may_be_an_echo) = match (message.name.kind, message.name.xid()) {
        (EventKind::Sxid, _) => (switch_class(&message.text, entry), false),
        (_, Some(code)) => xid_class(code, &message.text, gpu, entry.class),
        (EventKind::LinkMask | EventKind::ImexPeerLost, _) => (entry.class, true),
        _ => (entry.class, false),
    };
    let chosen = message
        .name
        .code
        .and_then(|code| overrides.get(&code).copied());
    let class = chosen.unwrap_or(class);
    let may_be_an_echo = may_be_an_echo && chosen.is_none();
    Assessment {
        class,
        summary: summary(message, class, entry),
        rank: rank(message),
        blame: blame(message, class, may_be_an_echo),
        may_be_an_echo,
        certainty: certainty(message.name.kind),
        // The GPU contains an illegal access to a peer's memory just as it does bad memory.
        excused_by: (message.name.xid() == Some(94) && class == Class::Watch).then_some(137),
    }
}

fn certainty(kind: EventKind) -> Certainty {
    match kind {
        EventKind::DriverOops | EventKind::LinkMask => Certainty::Inferred,
        _ => Certainty::Certain,
    }
}

/// The class, and whether the line may be an echo.
fn xid_class(code: u32, text: &str, gpu: GpuTraits, listed: Class) -> (Class, bool) {
    let says = |word| text.split_whitespace().any(|each| each == word);
    match code {
        63 if gpu.reports_pending_remaps => (Class::Watch, false),
        64 if text.contains("already pending remapping") || text.contains("due to pending") => {
            (Class::Reset, false)
        }
        74 => match registers::decode(text).filter(|_| gpu.is_hopper) {
            Some(decoded) => (decoded.class, decoded.may_be_an_echo),
            None => (listed, false),
        },
        94 if text.contains("RST: Yes") || text.starts_with("GSP-RISCV") => (Class::Reset, false),
        144..=150 if text.starts_with("NETIR_BER_EVENT") => (Class::Watch, false),
        144..=150 if says("Fatal") => (Class::Reset, false),
        144..=150 if says("Nonfatal") => (listed.min(Class::Watch), code == 145),
        154 => (
            requested_recovery(text).map_or(listed, recovery_class),
            true,
        ),
        _ => (listed, false),
    }
}

/// The table may raise a line that the driver calls fatal, but never lowers one.
fn switch_class(text: &str, entry: catalog::Entry) -> Class {
    if text.starts_with("Fatal") {
        entry.class.max(Class::Reset)
    } else if text.starts_with("Non-fatal") || text.starts_with("Correctable") {
        entry.class_if_non_fatal
    } else {
        entry.class
    }
}

/// The last number in `GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)`.
fn requested_recovery(text: &str) -> Option<u64> {
    let (_, rest) = text.rsplit_once(" to 0x")?;
    u64::from_str_radix(rest.split(' ').next()?, 16).ok()
}

/// The class of one of the driver's recovery actions. The list grows, and any new entry asks for something.
pub fn recovery_class(action: u64) -> Class {
    match action {
        0 => Class::Info,
        3 | 5 => Class::Watch,
        2 | 7 => Class::Reboot,
        _ => Class::Reset,
    }
}

fn summary(message: &Message, class: Class, entry: catalog::Entry) -> String {
    let link = link_number(&message.text);
    match (message.name.kind, message.name.xid(), link, message.pci) {
        (EventKind::Sxid, _, _, Some(pci)) => format!("NVSwitch {pci} {}", entry.summary),
        (_, Some(149), Some(link), _)
            if class >= Class::Reset && message.text.starts_with("NETIR_LINK") =>
        {
            format!("NVLink {link} went down")
        }
        (_, Some(74 | 144..=150), Some(link), _) => format!("{} on link {link}", entry.summary),
        _ => entry.summary.to_owned(),
    }
}

fn link_number(text: &str) -> Option<u8> {
    let (_, rest) = text
        .split_once(" link ")
        .or_else(|| text.split_once(" Link "))?;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

fn rank(message: &Message) -> Rank {
    match (message.name.kind, message.name.xid()) {
        (_, Some(110)) => Rank::Locked,
        (_, Some(79)) => Rank::Lost,
        (EventKind::FallenOffBus | EventKind::PcieError, _) => Rank::LostUnnumbered,
        (EventKind::Sxid, _) => Rank::Switch,
        (_, Some(94 | 95 | 109 | 119 | 159 | 171 | 172)) => Rank::Consequence,
        (_, Some(63 | 64 | 156 | 157 | 160 | 161)) => Rank::Bookkeeping,
        (_, Some(43 | 45 | 154)) => Rank::Aftermath,
        (_, Some(_)) => Rank::Cause,
        (EventKind::DriverOops | EventKind::IommuFault, _) => Rank::Cause,
        (EventKind::FabricManagerAbort | EventKind::ImexAbort | EventKind::ImexPeerLost, _) => {
            Rank::Cause
        }
        (EventKind::HungTask | EventKind::SoftLockup | EventKind::LinkMask, _) => Rank::Consequence,
        (_, None) => Rank::Bookkeeping,
    }
}

fn blame(message: &Message, class: Class, may_be_an_echo: bool) -> Option<Blame> {
    const DRAIN_AND_RESET: u64 = 4;
    let (kind, code) = (message.name.kind, message.name.xid());
    let lets_work_finish = match code {
        Some(63 | 156 | 160) => true,
        Some(154) => requested_recovery(&message.text) == Some(DRAIN_AND_RESET),
        _ => false,
    };
    match class {
        _ if lets_work_finish => None,
        // It names no GPU, so it would fall on every job on the node.
        _ if kind == EventKind::ApiMismatch => None,
        // No job can have been using it.
        _ if kind == EventKind::GpuRefused => None,
        _ if certainty(kind) == Certainty::Inferred => Some(Blame::Ambiguous),
        // It ends every CUDA program on the node. IMEX ends only those that shared memory.
        _ if kind == EventKind::FabricManagerAbort => Some(Blame::Hardware),
        Class::Info => None,
        Class::App => Some(Blame::Application),
        // A contained error leaves the GPU usable, but it has killed the program that met it.
        Class::Watch if code == Some(94) => Some(Blame::Hardware),
        Class::Watch if may_be_an_echo => Some(Blame::Echo),
        Class::Watch => Some(Blame::Ambiguous),
        Class::Reset | Class::Reboot | Class::Service => Some(Blame::Hardware),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::xid::parse_message;

    const HOPPER: GpuTraits = GpuTraits {
        is_hopper: true,
        reports_pending_remaps: true,
    };

    fn assess_xid(code: u32, text: &str, gpu: GpuTraits) -> Assessment {
        let message =
            parse_message(&format!("NVRM: Xid (PCI:0000:4c:00): {code}, {text}")).unwrap();
        assess(&message, gpu, &ClassOverrides::new())
    }

    fn link_error(words: [u32; 7]) -> String {
        let words = words.map(|word| format!("{word:#x}")).join(", ");
        format!("NVLink: fatal error detected on link 5({words})")
    }

    #[test]
    fn the_text_can_change_the_class() {
        for (code, text, class) in [
            (
                64,
                "All reserved rows for bank are remapped",
                Class::Service,
            ),
            (
                64,
                "Attempting to remap a row that is already pending remapping.",
                Class::Reset,
            ),
            (94, "Contained: SM (0x1). RST: No, D-RST: No", Class::Watch),
            (94, "Contained: SM (0x1). RST: No, D-RST: Yes", Class::Reset),
            (94, "GSP-RISCV instance 0 unknown fatal error", Class::Reset),
            (145, "RLW_RXPIPE  Nonfatal XC0 i0 Link 06", Class::Watch),
            (147, "TREX Nonfatal XC0 i0 Link 06", Class::Info),
            (147, "TREX   Fatal  XC0 i0 Link 06", Class::Reset),
            (149, "NETIR_LINK_EVT Nonfatal XC0 i0 Link 06", Class::Watch),
            (
                154,
                "changed from 0x3 (Drain P2P) to 0x0 (None)",
                Class::Info,
            ),
            (
                154,
                "changed from 0x0 (None) to 0x2 (Node Reboot Required)",
                Class::Reboot,
            ),
            (
                154,
                "changed from 0x0 (None) to 0xc (Something New)",
                Class::Reset,
            ),
            (250, "Something new", Class::Watch),
        ] {
            assert_eq!(assess_xid(code, text, HOPPER).class, class, "{code} {text}");
        }
    }

    #[test]
    fn link_error_bits_are_decoded_on_hopper_only() {
        for (words, class, echo) in [
            ([0, 0, 0, 0, 1 << 20, 0, 0], Class::Info, false),
            ([1 << 27, 0, 0, 0, 0, 0, 0], Class::Watch, false),
            ([1 << 1 | 1, 0, 0, 0, 0, 0, 0], Class::Reset, true),
            ([1 << 21, 0, 0, 0, 0, 0, 0], Class::Service, true),
            ([1 << 21 | 1 << 4, 0, 0, 0, 0, 0, 0], Class::Reset, false),
            ([1, 1, 0, 0, 0, 0, 0], Class::Reset, false),
            ([0; 7], Class::Reset, false),
        ] {
            let on_hopper = assess_xid(74, &link_error(words), HOPPER);
            assert_eq!(
                (on_hopper.class, on_hopper.may_be_an_echo),
                (class, echo),
                "{words:x?}"
            );
            assert_eq!(
                assess_xid(74, &link_error(words), GpuTraits::default()).class,
                Class::Reset
            );
        }
    }

    #[test]
    fn a_pending_remap_is_never_blamed_and_drains_only_where_the_flag_cannot_be_read() {
        let blind = assess_xid(63, "Row Remapper", GpuTraits::default());
        assert_eq!((blind.class, blind.blame), (Class::Reset, None));
        assert_eq!(assess_xid(63, "Row Remapper", HOPPER).class, Class::Watch);
    }

    #[test]
    fn only_a_certain_fault_with_no_number_is_blamed_on_hardware() {
        use {Blame::*, Certainty::*, EventKind::*};
        for (kind, times, expected) in [
            (PcieError, 1, (Class::Reboot, Certain, Some(Hardware))),
            (DriverOops, 1, (Class::Reboot, Inferred, Some(Ambiguous))),
            (LinkMask, 2, (Class::Watch, Inferred, Some(Ambiguous))),
            (LinkMask, 3, (Class::Reboot, Inferred, Some(Ambiguous))),
            (HungTask, 9, (Class::Watch, Certain, Some(Ambiguous))),
            (SoftLockup, 9, (Class::Watch, Certain, Some(Ambiguous))),
            (IommuFault, 9, (Class::Watch, Certain, Some(Ambiguous))),
            (GpuRefused, 9, (Class::Watch, Certain, None)),
            (
                FabricManagerAbort,
                1,
                (Class::Watch, Certain, Some(Hardware)),
            ),
            (ImexAbort, 1, (Class::Watch, Certain, Some(Ambiguous))),
            (ImexPeerLost, 1, (Class::Watch, Certain, Some(Echo))),
        ] {
            let message = Message::unnumbered(kind, None, "");
            let it = assess(&message, HOPPER, &ClassOverrides::new()).repeated(kind, times);
            assert_eq!((it.class, it.certainty, it.blame), expected, "{kind}");
        }
    }

    #[test]
    fn a_fatal_switch_error_needs_at_least_a_reset() {
        for (text, class) in [
            ("22013, Non-fatal, Link 57", Class::Info),
            ("22013, Fatal, Link 57", Class::Reset),
            ("11017, Non-fatal, Link 57", Class::Watch),
            ("99999, Fatal, Link 57", Class::Reset),
            ("10006, Overheated", Class::Service),
        ] {
            let message = parse_message(&format!(
                "nvidia-nvswitch1: SXid (PCI:0000:c1:00.0): {text}"
            ))
            .unwrap();
            assert_eq!(
                assess(&message, HOPPER, &ClassOverrides::new()).class,
                class,
                "{text}"
            );
        }
    }
}
