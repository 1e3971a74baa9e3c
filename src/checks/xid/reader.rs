//! Finds the faults in a kernel log, one line after another. Some take several lines to recognise.

use itertools::Itertools;

use super::patterns::{self, Header, LINK_MASK_FAILED, Meaning, Severity};
use super::{parse_message, trace};
use crate::model::{EventKind, Message, PciAddress, PciFunction, Trace, Unfinished};

/// What a PCI address is to the node's GPUs.
#[derive(Clone, Debug, PartialEq)]
pub enum Device {
    Gpu,
    /// It leads to one GPU and to nothing else.
    PortOf(PciAddress),
    /// It leads to these GPUs, and to more than one device in all.
    SharedPort(Vec<PciAddress>),
    /// It has nothing to do with them, or nothing is known of it.
    Other,
}

/// Reads the log of one boot of one host.
///
/// Feed it the text of each kernel line in order, from the first byte after the time stamp. Lines that
/// hold none of the [`markers`](super::markers) can be left out. Where any other line may be missing,
/// start again with a new reader.
///
/// A fault is returned once, at the line that proves it. For a call trace, that is the first line
/// which shows the driver's code.
#[derive(Clone, Debug, Default)]
pub struct LineReader {
    unfinished: Unfinished,
}

/// The device that a line is about.
#[derive(Clone, Copy)]
struct Subject {
    function: PciFunction,
    /// The line itself says that NVIDIA's driver has the device.
    is_a_gpu: bool,
}

impl LineReader {
    /// Goes on where another reader stopped, which may be in the middle of a trace.
    pub fn resume(unfinished: Unfinished) -> Self {
        Self { unfinished }
    }

    pub fn unfinished(&self) -> Unfinished {
        self.unfinished
    }

    /// Where the bus is not known, a device is a GPU only if its line names NVIDIA's driver.
    pub fn read(&mut self, line: &str) -> Option<Message> {
        self.read_with_bus(line, |_| Device::Other).pop()
    }

    /// For a node whose bus is known. `look_up` is asked only about a device with an error, and a
    /// port's error gives one message for each GPU that it hit.
    pub fn read_with_bus(
        &mut self,
        line: &str,
        look_up: impl Fn(PciFunction) -> Device,
    ) -> Vec<Message> {
        if let Some(message) = parse_message(line) {
            return Vec::from_iter(self.once_per_failure(message));
        }
        let line = line.trim();
        let Some((meaning, subject)) = recognise(line) else {
            return Vec::from_iter(self.find_the_driver(line));
        };
        let Some(subject) = subject else {
            self.follow_a_trace(meaning);
            return Vec::new();
        };
        let device = || match subject.is_a_gpu {
            true => Device::Gpu,
            false => look_up(subject.function),
        };
        let (kind, mut gpus) = self.gpus_hit(meaning, subject.function.address, device);
        if meaning == Meaning::ContainmentOfNamed
            && let Some(source) = last_address(line)
        {
            gpus.extend(self.gpus_hit(meaning, source.address, || look_up(source)).1);
        }
        let message = |gpu| Message::unnumbered(kind, Some(gpu), line);
        gpus.into_iter().unique().map(message).collect()
    }

    /// The link-mask failure prints two lines, and is counted.
    fn once_per_failure(&mut self, message: Message) -> Option<Message> {
        if message.name.kind != EventKind::LinkMask {
            return Some(message);
        }
        let is_first = message.text.starts_with(LINK_MASK_FAILED);
        let follows_first = std::mem::replace(&mut self.unfinished.link_mask, is_first);
        (is_first || !follows_first).then_some(message)
    }

    fn gpus_hit(
        &mut self,
        meaning: Meaning,
        address: PciAddress,
        device: impl FnOnce() -> Device,
    ) -> (EventKind, Vec<PciAddress>) {
        let if_a_gpu = |device| Vec::from_iter((device == Device::Gpu).then_some(address));
        let gpus = match meaning {
            Meaning::Fault(kind) | Meaning::FaultOfNamed(kind) => {
                return (kind, if_a_gpu(device()));
            }
            Meaning::ContainmentOfNamed => {
                return self.gpus_hit(Meaning::BusError(Severity::Fatal), address, device);
            }
            Meaning::BusError(severity) | Meaning::BusErrorOfNamed(severity) => {
                self.unfinished.shared_port_error = false;
                match (device(), severity) {
                    (Device::PortOf(gpu), _) => vec![gpu],
                    (Device::SharedPort(gpus), Severity::Fatal) => gpus,
                    (Device::SharedPort(_), Severity::NonFatal) => {
                        self.unfinished.shared_port_error = true;
                        Vec::new()
                    }
                    (device, _) => if_a_gpu(device),
                }
            }
            Meaning::NotRecovered if !self.unfinished.shared_port_error => if_a_gpu(device()),
            Meaning::RecoveryEnds => {
                self.unfinished.shared_port_error = false;
                Vec::new()
            }
            _ => Vec::new(),
        };
        (EventKind::PcieError, gpus)
    }

    fn follow_a_trace(&mut self, meaning: Meaning) {
        let Unfinished {
            trace, in_frames, ..
        } = &mut self.unfinished;
        (*trace, *in_frames) = match meaning {
            Meaning::Opens(opened) => (Some(opened), false),
            Meaning::FramesBegin if trace.is_some() && !*in_frames => (*trace, true),
            // Older kernels do not mark the end, so a second list of frames is another trace's.
            Meaning::FramesBegin | Meaning::TraceEnds => (None, false),
            _ => return,
        };
    }

    fn find_the_driver(&mut self, line: &str) -> Option<Message> {
        let kind = match self.unfinished.trace? {
            Trace::Oops => EventKind::DriverOops,
            Trace::HungTask => EventKind::HungTask,
            Trace::SoftLockup => EventKind::SoftLockup,
        };
        let function = match self.unfinished.in_frames {
            true => trace::driver_frame(line)?,
            false => trace::driver_location(line)?,
        };
        self.follow_a_trace(Meaning::TraceEnds);
        let text = format!("{kind} in {function}");
        Some(Message::unnumbered(kind, None, &text))
    }
}

/// For a line that is not the driver's own.
fn recognise(line: &str) -> Option<(Meaning, Option<Subject>)> {
    let (meaning, own) = match device_header(line) {
        Some((subject, text)) => (patterns::meaning(Header::Device, text)?, Some(subject)),
        None if trace::ends_as_an_oops(line) => (patterns::meaning(Header::Oops, line)?, None),
        None => (patterns::meaning(Header::Bare, line)?, None),
    };
    let subject = match meaning {
        Meaning::FaultOfNamed(_) | Meaning::BusErrorOfNamed(_) => Some(Subject {
            function: last_address(line)?,
            is_a_gpu: line.starts_with("nvidia: "),
        }),
        _ => own,
    };
    Some((meaning, subject))
}

/// `pcieport 0000:16:01.0: AER: Multiple Uncorrected…`
fn device_header(line: &str) -> Option<(Subject, &str)> {
    // A word that ends in a colon names a subsystem, which may go on to quote a user.
    let (driver, rest) = line.split_once(' ').filter(|(it, _)| !it.ends_with(':'))?;
    let (address, text) = rest.split_once(": ")?;
    let subject = Subject {
        function: address.parse().ok()?,
        is_a_gpu: driver == "nvidia",
    };
    let text = text.trim_start_matches("AER: ");
    Some((subject, text.trim_start_matches("Multiple ")))
}

/// An IOMMU may leave out the domain, as in `[2a:00.0]`. A header's address ends in a colon, and is passed over.
fn last_address(line: &str) -> Option<PciFunction> {
    let address = |word: &str| word.parse().or_else(|_| format!("0:{word}").parse()).ok();
    line.rsplit([' ', '[', ']', '=']).find_map(address)
}

#[cfg(test)]
mod tests;
