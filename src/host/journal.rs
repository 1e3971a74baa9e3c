//! Recovers kernel records from journald, after the ring has wrapped or the node has crashed.

use std::process::Command;
use std::time::Duration;

use serde::Deserialize;

use crate::checks::xid::{JournalText, KmsgRecord};
use crate::host::{Deadline, process};
use crate::model::config::Paths;
use crate::model::{BootId, Cursor, KernelEvent, Sequence, Uptime};

const TIME_LIMIT: Duration = Duration::from_millis(1500);
/// This bounds our memory. A longer gap stays open, and is reported.
const MOST_ENTRIES: u64 = 20_000;
/// Room for what is logged between our reading of the ring and of the journal.
const SLACK: u64 = 1000;

pub struct Entry {
    pub stamp: u64,
    facility: u32,
    text: String,
}

impl Entry {
    pub fn event(&self, sequence: Sequence) -> Option<KernelEvent> {
        let record = KmsgRecord {
            facility: self.facility,
            sequence,
            stamp: self.stamp,
            text: &self.text,
        };
        Some(KernelEvent {
            sequence,
            at: Uptime(self.stamp),
            message: record.message()?,
        })
    }
}

/// The events of a boot that is over, from the cursor to its end.
pub fn after(paths: &Paths, cursor: &Cursor) -> Vec<KernelEvent> {
    let entries = latest(paths, &cursor.boot, MOST_ENTRIES);
    let unread = entries
        .iter()
        .filter(|entry| entry.stamp > cursor.last_stamp);
    unread
        .filter_map(|entry| entry.event(cursor.next))
        .collect()
}

/// About the last `count` kernel records of a boot, or none if there is no journal to ask.
pub fn latest(paths: &Paths, boot: &BootId, count: u64) -> Vec<Entry> {
    if !["run/log/journal", "var/log/journal"]
        .iter()
        .any(|dir| paths.on_host(dir).is_dir())
    {
        return Vec::new();
    }
    let mut journalctl = Command::new("journalctl");
    journalctl
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .arg("--root")
        .arg(&paths.host_root)
        .args(["--quiet", "--no-pager", "--output=json"])
        .arg("--output-fields=MESSAGE,SYSLOG_FACILITY,_SOURCE_MONOTONIC_TIMESTAMP")
        .arg(format!(
            "--lines={}",
            MOST_ENTRIES.min(count.saturating_add(SLACK))
        ))
        // Any client can call itself "kernel", but only journald sets the transport.
        .arg("_TRANSPORT=kernel")
        .arg(format!("_BOOT_ID={}", boot.0.replace('-', "")));
    let printed = process::run(&mut journalctl, Deadline::after(TIME_LIMIT)).unwrap_or_default();
    printed.lines().filter_map(parse).collect()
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
