//! Recovers kernel records from journald, after the ring has wrapped or the node has crashed.

use std::process::Command;

use itertools::Itertools;
use serde::Deserialize;

use super::Deadline;
use super::pci_tree::PciTree;
use super::process::{self, RunError};
use crate::checks::xid::{JournalText, KmsgRecord, LineReader, markers};
use crate::model::config::Paths;
use crate::model::{KernelEvent, LogGap, Sequence, Unfinished};

/// This bounds our memory. The rest of a longer gap is left for the next reading.
const MOST_ENTRIES: usize = 20_000;

pub struct Journal<'a> {
    pub paths: &'a Paths,
    pub bus: &'a PciTree<'a>,
    pub deadline: Deadline,
}

pub struct Fetched {
    /// Oldest first, because the cause of a flood comes before it.
    pub events: Vec<KernelEvent>,
    /// What the last of the records left open.
    pub unfinished: Unfinished,
    /// The part that has still to be read, and why, unless it was only too long.
    pub rest: Option<LogGap>,
    pub error: Option<RunError>,
}

impl Journal<'_> {
    /// The journal has no sequence numbers, so all its events get `sequence`.
    pub fn fetch(&self, gap: &LogGap, sequence: Sequence) -> Fetched {
        let (entries, outcome) = self.entries(gap, Some(&lines_we_need()));
        let is_past_the_gap = entries
            .last()
            .is_some_and(|last| last.stamp >= gap.stamps.end);
        let is_complete = is_past_the_gap || (outcome.is_ok() && entries.len() < MOST_ENTRIES);
        let read_to = entries.last().map_or(0, |last| last.stamp + 1);

        let mut reader = LineReader::resume(gap.unfinished);
        let events = entries
            .iter()
            .filter(|entry| gap.stamps.contains(&entry.stamp))
            .map(|entry| entry.record(sequence))
            .flat_map(|record| record.events(&mut reader, |device| self.bus.look_up(device)))
            .collect();
        let rest = LogGap {
            boot: gap.boot.clone(),
            stamps: read_to.max(gap.stamps.start)..gap.stamps.end,
            unfinished: reader.unfinished(),
        };
        Fetched {
            events,
            unfinished: reader.unfinished(),
            rest: (!is_complete).then_some(rest),
            error: outcome.err().filter(|_| !is_complete),
        }
    }

    /// The journal loses records too, so only a full count shows that a gap hides nothing.
    pub fn has_all(&self, gap: &LogGap, records: u64) -> bool {
        let count = || {
            let (entries, _) = self.entries(gap, None);
            entries
                .iter()
                .filter(|entry| gap.stamps.contains(&entry.stamp))
                .count()
        };
        records <= MOST_ENTRIES as u64 && count() as u64 >= records
    }

    /// The kernel's entries from the gap's start on. A node without a journal has none.
    fn entries(&self, gap: &LogGap, pattern: Option<&str>) -> (Vec<Entry>, Result<(), RunError>) {
        let dirs = ["run/log/journal", "var/log/journal"];
        if !dirs.iter().any(|dir| self.paths.on_host(dir).is_dir()) {
            return (Vec::new(), Ok(()));
        }
        let boot = gap.boot.0.replace('-', "");
        // The journal is ordered by another clock than the kernel's stamps, and the two part by seconds a day.
        let start = gap.stamps.start - gap.stamps.start / 1000;
        let mut journalctl = Command::new("journalctl");
        journalctl
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .arg("--root")
            .arg(&self.paths.host_root)
            .args(["--quiet", "--no-pager", "--output=json"])
            .arg("--output-fields=MESSAGE,SYSLOG_FACILITY,_SOURCE_MONOTONIC_TIMESTAMP")
            .arg(format!("--cursor=b={boot};m={start:x}"))
            .args(pattern.map(|pattern| format!("--grep={pattern}")))
            // Any client can call itself "kernel", but only journald sets the transport.
            .arg("_TRANSPORT=kernel")
            .arg(format!("_BOOT_ID={boot}"));

        let stamps = gap.stamps.clone();
        let select = move |lines: process::Lines| {
            let entries = lines.filter_map(|line| parse(&line));
            let unread = entries.filter(move |entry| entry.stamp >= stamps.start);
            unread
                .take_while_inclusive(move |entry| entry.stamp < stamps.end)
                .take(MOST_ENTRIES)
        };
        match process::stream(&mut journalctl, select, self.deadline) {
            // That is how it says that nothing matched.
            (entries, Err(RunError::Failed { status, complaint }))
                if status.code() == Some(1) && complaint.is_empty() =>
            {
                (entries, Ok(()))
            }
            other => other,
        }
    }
}

/// A pattern for `--grep`. Any other line may be part of a flood that would take minutes to fetch.
fn lines_we_need() -> String {
    markers().map(|words| format!(r"\Q{words}\E")).join("|")
}

struct Entry {
    stamp: u64,
    facility: u32,
    text: String,
}

impl Entry {
    fn record(&self, sequence: Sequence) -> KmsgRecord<'_> {
        KmsgRecord {
            facility: self.facility,
            sequence,
            stamp: self.stamp,
            text: &self.text,
        }
    }
}

#[derive(Deserialize)]
struct Exported {
    #[serde(rename = "_SOURCE_MONOTONIC_TIMESTAMP")]
    stamp: String,
    #[serde(rename = "SYSLOG_FACILITY")]
    facility: String,
    #[serde(rename = "MESSAGE")]
    message: Option<JournalText>,
}

fn parse(line: &str) -> Option<Entry> {
    let exported: Exported = serde_json::from_str(line).ok()?;
    let bytes = exported.message.iter().flat_map(JournalText::as_bytes);
    // journald has undone the kernel's escaping, on which the parser relies.
    let escape = |byte: u8| match byte {
        b' '..=b'~' if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    Some(Entry {
        stamp: exported.stamp.parse().ok()?,
        facility: exported.facility.parse().ok()?,
        text: bytes.copied().map(escape).collect(),
    })
}
