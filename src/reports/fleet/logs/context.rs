//! What one host's earlier kernel messages say about its next.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::Micros;
use crate::checks::xid::{Device, LineReader};
use crate::model::{EventKind, GpuUuid, Message, PciAddress};
use crate::reports::fleet::pattern;

pub const BOOT_BANNER: &str = "Linux version ";

/// Processors can stamp their messages slightly out of order.
const DISORDER: Duration = Duration::from_secs(1);

const LONGEST_SENTENCE: usize = 200;

#[derive(Debug, Default)]
pub struct Context {
    boot: usize,
    /// The host or its driver has started afresh since the last error.
    is_fresh: bool,
    uptime: Micros,
    wall: Micros,
    /// How often time went back with no boot's first line to explain it.
    pub steps_back: u64,
    uuids: HashMap<PciAddress, Rc<GpuUuid>>,
    /// The addresses that the driver has called its own.
    pub gpus: HashSet<PciAddress>,
    /// The start of a sentence that the driver spreads over three lines.
    unfinished: Option<String>,
    lines: LineReader,
}

impl Context {
    /// Rises at each sign of a reboot.
    pub fn boot(&self) -> usize {
        self.boot
    }

    pub fn uuid_at(&self, pci: PciAddress) -> Option<Rc<GpuUuid>> {
        self.uuids.get(&pci).cloned()
    }

    pub fn is_in_a_trace(&self) -> bool {
        self.lines.unfinished().trace.is_some()
    }

    /// Whether the next line means the same whatever came before it.
    pub fn is_at_rest(&self) -> bool {
        !self.is_fresh && self.unfinished.is_none() && !self.is_in_a_trace()
    }

    /// To be asked once for each error.
    pub fn has_rebooted(&mut self) -> bool {
        std::mem::take(&mut self.is_fresh)
    }

    pub fn advance(&mut self, text: &str, uptime: Option<Micros>, wall: Option<Micros>) {
        let goes_back = |before: &mut Micros, now: Option<Micros>| {
            now.is_some_and(|now| now.plus(DISORDER) < std::mem::replace(before, now))
        };
        let has_restarted = goes_back(&mut self.uptime, uptime);
        let is_earlier = goes_back(&mut self.wall, wall) || (has_restarted && wall.is_none());
        let is_a_banner = text.starts_with(BOOT_BANNER);
        if has_restarted || is_a_banner {
            self.boot += 1;
            self.lines = LineReader::default();
        }
        self.is_fresh |= has_restarted || is_a_banner || text.starts_with("NVRM: loading NVIDIA");
        self.steps_back += u64::from(is_earlier && !is_a_banner);
    }

    /// Takes note of a message, and returns the error that it reports or completes.
    ///
    /// Any device's error is returned, since only a later line may show that the device is a GPU.
    pub fn read(&mut self, text: &str) -> Option<Message> {
        self.uuids.extend(introduction(text));

        let text = as_the_kernel_wrote_it(text);
        let continuations = ["NVRM: (PCI ID: ", "NVRM: installed in", "NVRM: fallen off"];
        let carries_on = continuations.iter().any(|start| text.starts_with(start));
        let text = match self.unfinished.take() {
            Some(start) if carries_on && start.len() < LONGEST_SENTENCE => {
                format!(r"{start}\x0a{text}").into()
            }
            _ => text,
        };
        let message = self.lines.read_with_bus(&text, |_| Device::Gpu).pop();
        let message = message.or_else(|| call_for_a_reset(&text));
        self.gpus.extend(match &message {
            Some(message) if !may_be_another_devices(message) => message.gpu(),
            _ => gpu_named(&text),
        });
        if message.is_none() && text.starts_with("NVRM: The NVIDIA GPU ") {
            self.unfinished = Some(text.into_owned());
        }
        message
    }
}

/// The kernel reports these of any device, in the same words.
pub fn may_be_another_devices(message: &Message) -> bool {
    matches!(
        message.name.kind,
        EventKind::PcieError | EventKind::IommuFault
    )
}

fn gpu_named(text: &str) -> Option<PciAddress> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        let address = "[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}";
        pattern(&format!(
            "^(?:nvidia |NVRM.*?GPU (?:at )?(?:PCI:)?)({address})"
        ))
    });
    NAMED.captures(text)?[1].parse().ok()
}

/// rsyslog writes a newline as `#012`, and a bundle's log does not name the switch's driver.
fn as_the_kernel_wrote_it(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text);
    for (saved, written) in [("#012", r"\x0a"), (r"\nNVRM", r"\x0aNVRM")] {
        if text.contains(saved) {
            text = text.replace(saved, written).into();
        }
    }
    if text.starts_with("SXid (") {
        text = format!("nvidia-nvswitch: {text}").into();
    }
    text
}

/// The hooks believe this status only in a failed check, but any of the driver's lines can carry it.
fn call_for_a_reset(text: &str) -> Option<Message> {
    const STATUS: &str = "NV_ERR_RESET_REQUIRED";
    let is_one = text.starts_with("NVRM") && text.contains(STATUS);
    is_one.then(|| Message::unnumbered(EventKind::ResetRequired, None, STATUS))
}

/// `NVRM: GPU at PCI:0000:4c:00: GPU-0a1b…`. People who share logs often blank or shorten the UUID.
fn introduction(text: &str) -> Option<(PciAddress, Rc<GpuUuid>)> {
    const UUID_LENGTH: usize = 36;
    let place = text.strip_prefix("NVRM: GPU at ")?;
    let (pci, uuid) = place.trim_start_matches("PCI:").split_once(": ")?;
    let digits = uuid.strip_prefix("GPU-")?;
    let is_whole =
        digits.len() == UUID_LENGTH && digits.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    is_whole.then_some((pci.parse().ok()?, GpuUuid(uuid.to_owned()).into()))
}
