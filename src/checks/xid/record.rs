//! The framing of `/dev/kmsg`: `priority,sequence,microseconds,flags;text`.

use super::{Device, LineReader, continues_an_sxid};
use crate::model::{KernelEvent, PciFunction, Sequence, Uptime};

#[derive(Debug, PartialEq)]
pub struct KmsgRecord<'a> {
    pub facility: u32,
    pub sequence: Sequence,
    /// Microseconds by the scheduler's clock, which drifts from uptime.
    pub stamp: u64,
    /// The kernel has escaped newlines and everything else outside printable ASCII.
    pub text: &'a str,
}

impl<'a> KmsgRecord<'a> {
    /// `None` for anything else, including the indented `KEY=value` lines that can follow a record.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (header, text) = line.split_once(';')?;
        let mut fields = header.split(',');
        Some(Self {
            facility: fields.next()?.parse::<u32>().ok()? >> 3,
            sequence: Sequence(fields.next()?.parse().ok()?),
            stamp: fields.next()?.parse().ok()?,
            text: text.trim_end(),
        })
    }

    /// What [`Self::parse`] would give as the record's number, for a fraction of the work.
    pub fn sequence_of(line: &[u8]) -> Option<Sequence> {
        let digits = line.split(|byte| *byte == b',').nth(1)?;
        str::from_utf8(digits).ok()?.parse().ok().map(Sequence)
    }

    /// Only the kernel can write with facility 0, so nothing else is believed.
    pub fn events(
        &self,
        reader: &mut LineReader,
        look_up: impl Fn(PciFunction) -> Device,
    ) -> Vec<KernelEvent> {
        if self.facility != 0 {
            return Vec::new();
        }
        let event = |message| KernelEvent {
            sequence: self.sequence,
            at: Uptime(self.stamp),
            message,
        };
        let messages = reader.read_with_bus(self.text, look_up).into_iter();
        messages
            .filter(|message| !continues_an_sxid(message))
            .map(event)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Message;
    use crate::testing::seeded;

    const XID: &str = "NVRM: Xid (PCI:0000:4c:00): 79, GPU has fallen off the bus.";

    fn message(line: &str) -> Option<Message> {
        let record = KmsgRecord::parse(line)?;
        let mut events = record.events(&mut LineReader::default(), |_| Device::Other);
        Some(events.pop()?.message)
    }

    #[test]
    fn continuation_flags_and_extra_header_fields_do_not_matter() {
        let line = format!("4,48211,903114227,c,caller=T77;{XID}\n");
        let record = KmsgRecord::parse(&line).unwrap();
        assert_eq!(
            (record.sequence, record.stamp, record.text),
            (Sequence(48211), 903_114_227, XID)
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_record_is_read_back(priority in 0u32..2048, sequence: u64, stamp: u64, text in "[ -~]{0,80}") {
            let line = format!("{priority},{sequence},{stamp},-;{text}");
            let expected = KmsgRecord {
                facility: priority >> 3,
                sequence: Sequence(sequence),
                stamp,
                text: text.trim_end(),
            };
            prop_assert_eq!(KmsgRecord::sequence_of(line.as_bytes()), Some(expected.sequence));
            prop_assert_eq!(KmsgRecord::parse(&line), Some(expected));
        }

        #[test]
        fn only_the_kernel_is_believed(priority in 0u32..64) {
            prop_assert_eq!(message(&format!("{priority},1,1,c;{XID}")).is_some(), priority < 8);
        }

        #[test]
        fn a_damaged_record_keeps_its_code_or_is_dropped(cut in 0..XID.len(), noise in "[^0-9]\\PC{0,20}") {
            let parsed = message(&format!("4,1,1,c;{}{noise}", &XID[..cut]));
            prop_assert!(parsed.is_none_or(|message| matches!(message.name.code, Some(7 | 79))));
        }

        #[test]
        fn whatever_is_spliced_into_a_fault_no_text_is_invented(
            line in 0..FORGED.len(),
            at in 0usize..100,
            noise in r"(, |\): |pid=|name=|\\x|\PC){0,8}",
        ) {
            let (head, tail) = FORGED[line].split_at(at.min(FORGED[line].len()));
            let text = format!("{head}{noise}{tail}");
            let parsed = message(&format!("4,1,1,c;{text}"));
            prop_assert!(parsed.is_none_or(|message| text.contains(&message.text)));
        }

        /// A segfault report starts with 15 bytes of the user's choosing, and goes on to quote a file name.
        #[test]
        fn a_crashing_program_cannot_forge_a_fault(line in 0..FORGED.len(), length in 0usize..=15) {
            let (name, file) = (&FORGED[line][..length], FORGED[line]);
            let parsed = message(&format!("6,1,1,-;{name}[77]: segfault at 0 ip 1 sp 2 error 6 in {file}"));
            prop_assert_eq!(parsed, None);
        }
    }

    const FORGED: [&str; 6] = [
        XID,
        "NVRM: GPU 0:0:0.0: GPU has fallen off the bus.",
        "NVRM: GPU at 0:0:0.0 has fallen off the bus.",
        "NVRM: f: uvm encountered global fatal error 0x60, requiring os reboot to recover.",
        "NVRM: Rate limiting GSP RPC error prints for GPU at PCI:0000:4c:00 (printing 1 of every 30).",
        "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): 20034, Fatal, Link 41 LTSSM Fault Up",
    ];
}
