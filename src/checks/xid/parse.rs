//! Recognises the driver's error messages.
//!
//! Every pattern is matched from the first byte. The kernel quotes users' process and file names in
//! other messages, so a search anywhere in the line would let any user drain a node.

use super::patterns::{self, Header, Meaning};
use crate::model::{EventKind, EventName, Message, PciAddress};

/// The kernel's limit on a process name.
const LONGEST_PROCESS_NAME: usize = 15;

/// For a line that NVIDIA's driver wrote. A [`LineReader`](super::LineReader) knows the kernel's too.
pub fn parse_message(text: &str) -> Option<Message> {
    // The first open drivers leave out the colon before a function's name.
    match text.strip_prefix("NVRM: ").or(text.strip_prefix("NVRM ")) {
        Some(body) => xid(body).or_else(|| unnumbered(without_gpu_number(body))),
        None => sxid(text),
    }
}

/// `Severity` and `Data` lines repeat the header of the error that they describe.
pub fn continues_an_sxid(message: &Message) -> bool {
    let openings = ["Severity ", "Data {"];
    message.name.kind == EventKind::Sxid
        && openings
            .iter()
            .any(|opening| message.text.starts_with(opening))
}

/// `Xid (PCI:0000:4c:00 GPU-I:03): 94, pid=7310, name=train, Contained…`
fn xid(body: &str) -> Option<Message> {
    let (place, rest) = body.strip_prefix("Xid (")?.split_once("): ")?;
    let mut place = place.strip_prefix("PCI:").unwrap_or(place).split(' ');
    let pci = place.next()?.parse().ok()?;
    let mig_instance = place.find_map(|word| word.strip_prefix("GPU-I:")?.parse().ok());
    let (code, text) = code_and_text(rest)?;
    Some(Message {
        name: EventName {
            kind: EventKind::Xid,
            code: Some(code),
        },
        pci: Some(pci),
        mig_instance,
        text: without_process(text).to_owned(),
    })
}

/// `nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): 20034, Fatal, Link 41…`
fn sxid(line: &str) -> Option<Message> {
    let rest = line
        .strip_prefix("nvidia-nvswitch")?
        .trim_start_matches(|c: char| c.is_ascii_digit());
    let (pci, rest) = rest.strip_prefix(": SXid (PCI:")?.split_once("): ")?;
    let (code, text) = code_and_text(rest)?;
    Some(Message {
        name: EventName {
            kind: EventKind::Sxid,
            code: Some(code),
        },
        pci: Some(pci.parse().ok()?),
        mig_instance: None,
        text: text.to_owned(),
    })
}

fn code_and_text(rest: &str) -> Option<(u32, &str)> {
    let (code, text) = rest.split_once(',').unwrap_or((rest, ""));
    Some((code.parse().ok()?, text.trim().trim_end_matches("\\x0a")))
}

/// Drops `pid=…, name=…, `. The pid is often a bystander's, and the name is the user's own text.
fn without_process(text: &str) -> &str {
    if !text.starts_with("pid=") {
        return text;
    }
    let after_pid = text.split_once(", ").map_or("", |(_, rest)| rest);
    let Some(name_and_text) = after_pid.strip_prefix("name=") else {
        return after_pid;
    };

    // A name can itself contain ", ". Cutting at the last one that could belong to it may lose a
    // word of the driver's, but never keeps a word of the user's.
    let fits_in_a_name =
        |end: &usize| unescaped_length(&name_and_text[..*end]) <= LONGEST_PROCESS_NAME;
    let separators = name_and_text.match_indices(", ").map(|(at, _)| at);
    let end = separators
        .take_while(fits_in_a_name)
        .last()
        .or_else(|| name_and_text.find(", "));
    end.map_or("", |end| &name_and_text[end + ", ".len()..])
}

/// The kernel writes an unprintable byte as `\xNN`.
fn unescaped_length(text: &str) -> usize {
    text.len().saturating_sub(3 * text.matches("\\x").count())
}

fn unnumbered(body: &str) -> Option<Message> {
    let (header, pci, text) = match addressed(body) {
        Some((pci, text)) => (Header::Gpu, Some(pci), text),
        None => (Header::Driver, None, without_function_name(body)),
    };
    match patterns::meaning(header, after_a_line_break(text))? {
        // A mismatch names the user's program.
        Meaning::Fault(kind @ EventKind::ApiMismatch) => {
            Some(Message::unnumbered(kind, pci, "API mismatch"))
        }
        Meaning::Fault(kind) => Some(Message::unnumbered(kind, pci, text)),
        _ => None,
    }
}

/// A message that opens by naming a GPU: its address, and the rest.
fn addressed(body: &str) -> Option<(PciAddress, &str)> {
    let openings = [
        "Rate limiting GSP RPC error prints for GPU at PCI:",
        "The NVIDIA GPU ",
        "GPU at ",
        "GPU ",
    ];
    let rest = openings
        .iter()
        .find_map(|opening| body.strip_prefix(opening))?;
    let (address, text) = rest.split_at(rest.find([' ', '\\', '\n'])?);
    Some((
        address.trim_end_matches(':').parse().ok()?,
        text.trim_start(),
    ))
}

/// Drivers break the sentence about a failed probe in different places.
fn after_a_line_break(text: &str) -> &str {
    let rest = text.trim_start_matches("\\x0a").trim_start();
    rest.trim_start_matches("NVRM: ")
}

/// Newer drivers put their own number for the GPU first, as in `GPU0 `. It is not NVML's index.
fn without_gpu_number(body: &str) -> &str {
    let is_a_number = |digits: &str| digits.parse::<u32>().is_ok();
    match body.split_once(' ') {
        Some((first, rest)) if first.strip_prefix("GPU").is_some_and(is_a_number) => rest,
        _ => body,
    }
}

/// Some driver builds put the printing function's name first.
fn without_function_name(body: &str) -> &str {
    let rest = body.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.strip_prefix(": ").unwrap_or(body)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn every_driver_generations_header_is_read() {
        for header in [
            "NVRM: Xid (0000:4c:00): 31, ",
            "NVRM: Xid (PCI:0000:4c:00): 31, ",
            "NVRM: Xid (PCI:0000:4c:00): 31, pid=0, ",
            "NVRM: Xid (PCI:0000:4c:00): 31, pid=7310, name=train, ",
            "NVRM: Xid (PCI:0000:4c:00): 31, pid='<unknown>', name=<unknown>, ",
            "NVRM: Xid (PCI:0000:4c:00 GPU-I:03 GPU-CI:01): 31, pid=7310, name=a, b\\x0a\\x0a\\x0a\\x0a, ",
        ] {
            let message = parse_message(&format!("{header}MMU Fault: ENGINE GRAPHICS")).unwrap();
            assert_eq!(message.name.xid(), Some(31));
            assert_eq!(message.pci.unwrap().to_string(), "0000:4c:00");
            assert_eq!(message.text, "MMU Fault: ENGINE GRAPHICS");
            assert_eq!(message.mig_instance, header.contains("GPU-I").then_some(3));
        }
    }

    #[test]
    fn faults_with_no_number_are_recognised() {
        use EventKind::*;
        for (body, kind, has_address) in [
            (
                "GPU 0000:4c:00.0: GPU has fallen off the bus.",
                FallenOffBus,
                true,
            ),
            (
                "GPU at 00000000:4c:00.0 has fallen off the bus.",
                FallenOffBus,
                true,
            ),
            (
                r"The NVIDIA GPU 0000:4c:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus",
                FallenOffBus,
                true,
            ),
            (
                "GPU 0000:4c:00.0: RmInitAdapter failed! (0x62:0x40:1860)",
                InitFailed,
                true,
            ),
            ("RmInitAdapter failed! (0x62:0x40:1860)", InitFailed, false),
            (
                "reportFatal: uvm encountered global fatal error 0x60, requiring os reboot",
                UvmFatal,
                false,
            ),
            (
                "Rate limiting GSP RPC error prints for GPU at PCI:0000:4c:00 (printing 1 of every 30).",
                GspUnresponsive,
                true,
            ),
            (
                "nvAssert: Assertion failed: Reset required [NV_ERR_RESET_REQUIRED]",
                ResetRequired,
                false,
            ),
            (
                "API mismatch: the client has the version 535.54.03",
                ApiMismatch,
                false,
            ),
        ] {
            let message = parse_message(&format!("NVRM: {body}")).expect(body);
            assert_eq!(
                (message.name.kind, message.pci.is_some()),
                (kind, has_address),
                "{body}"
            );
        }
    }

    #[test]
    fn every_driver_generations_function_prefix_is_read() {
        let text = "uvm encountered global fatal error 0x60, requiring os reboot";
        for prefix in ["NVRM report: ", "NVRM: report: ", "NVRM: GPU12 report: "] {
            let message = parse_message(&format!("{prefix}{text}")).expect(prefix);
            assert_eq!(message.name.kind, EventKind::UvmFatal);
            assert_eq!((message.pci, &*message.text), (None, text));
        }
    }

    #[test]
    fn context_lines_are_not_events() {
        for line in [
            "NVRM: GPU at PCI:0000:4c:00: GPU-0a1b2c3d-1111-2222-3333-444455556666",
            "NVRM: GPU 0000:4c:00.0: GPU serial number is 1650000000001.",
            "NVRM: GPU2 RPC history (CPU -> GSP):",
            "r8169 0000:03:00.0 eth0: RTL8168h/8111h, XID 541, IRQ 33",
        ] {
            assert_eq!(parse_message(line), None);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_process_name_reaches_the_text(name in "(, |RST: Yes|Fatal|[ -\\[]){0,6}") {
            let name: String = name.chars().take(LONGEST_PROCESS_NAME).collect();
            let text = "Contained: SM (0x1). RST: No, D-RST: No";
            let line = format!("NVRM: Xid (PCI:0000:4c:00): 94, pid=1, name={name}, {text}");
            prop_assert_eq!(parse_message(&line).unwrap().text, text);
        }
    }
}
