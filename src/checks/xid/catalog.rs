//! Every known Xid and SXid, built in from the two tables beside this file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::model::{Class, EventKind, EventName};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// The class before the message's text or the site has had a say.
    pub class: Class,
    pub summary: &'static str,
    /// Some switch errors can be printed as non-fatal, and then matter less.
    pub class_if_non_fatal: Class,
}

pub static XIDS: LazyLock<BTreeMap<u32, Entry>> = LazyLock::new(|| table(include_str!("xids.tsv")));
pub static SXIDS: LazyLock<BTreeMap<u32, Entry>> =
    LazyLock::new(|| table(include_str!("sxids.tsv")));

/// A code that we do not know only warns. If it matters, the driver follows it with Xid 154.
pub fn entry(name: EventName) -> Entry {
    let plain = |class, summary| Entry {
        class,
        summary,
        class_if_non_fatal: class,
    };
    let listed = |table: &BTreeMap<u32, Entry>| {
        let entry = name.code.and_then(|code| table.get(&code).copied());
        entry.unwrap_or(plain(Class::Watch, "unknown error"))
    };
    match name.kind {
        EventKind::Xid => listed(&XIDS),
        EventKind::Sxid => listed(&SXIDS),
        EventKind::FallenOffBus => plain(Class::Reboot, "fell off the bus"),
        EventKind::UvmFatal => plain(Class::Reboot, "fatal unified-memory error"),
        EventKind::GspUnresponsive => plain(Class::Reset, "firmware not answering"),
        // These two can be passing, and the probe sees for itself when they are not.
        EventKind::InitFailed => plain(Class::Watch, "failed to initialise"),
        EventKind::ResetRequired => plain(Class::Watch, "reported a need for reset"),
        // Any user's container can bring a library of the wrong version.
        EventKind::ApiMismatch => plain(Class::Watch, "a program used a mismatched driver library"),
        // The driver has no handler for these, so the kernel's recovery always fails.
        EventKind::PcieError => plain(Class::Reboot, "uncorrectable PCIe error"),
        // The task died with the driver's locks held.
        EventKind::DriverOops => plain(Class::Reboot, "oops in the GPU driver"),
        EventKind::LinkMask => plain(Class::Watch, "firmware cannot report its link mask"),
        // The probe sees for itself whether the GPU or the daemon is still missing.
        EventKind::GpuRefused => plain(Class::Watch, "refused by the driver"),
        EventKind::FabricManagerAbort => plain(Class::Watch, "jobs aborted by Fabric Manager"),
        EventKind::ImexAbort => plain(Class::Watch, "IMEX daemon stopped abruptly"),
        EventKind::ImexPeerLost => plain(Class::Watch, "IMEX daemon lost another node"),
        // A user's program can provoke these three.
        EventKind::IommuFault => plain(Class::Watch, "memory access blocked by the IOMMU"),
        EventKind::HungTask => plain(Class::Watch, "task hung in the GPU driver"),
        EventKind::SoftLockup => plain(Class::Watch, "soft lockup in the GPU driver"),
    }
}

fn table(text: &'static str) -> BTreeMap<u32, Entry> {
    text.lines().filter_map(row).collect()
}

fn row(line: &'static str) -> Option<(u32, Entry)> {
    let mut columns = line.split('\t');
    let code = columns.next()?.parse().ok()?;
    let class = columns.next()?.parse().ok()?;
    let summary = columns.next()?;
    let class_if_non_fatal = columns.next().map_or(Ok(class), str::parse).ok()?;
    Some((
        code,
        Entry {
            class,
            summary,
            class_if_non_fatal,
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_and_fits_in_a_drain_reason() {
        for (text, table) in [
            (include_str!("xids.tsv"), &XIDS),
            (include_str!("sxids.tsv"), &SXIDS),
        ] {
            assert_eq!(
                table.len(),
                text.lines().filter(|line| !line.starts_with('#')).count()
            );
            for entry in table.values() {
                assert_eq!(crate::model::printable(entry.summary), entry.summary);
            }
        }
    }
}
