//! Reads `/dev/kmsg` from a cursor on. The device cannot seek, so each reader walks the whole ring.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::journal;
use crate::checks::xid::KmsgRecord;
use crate::host::boot_clock;
use crate::model::config::Paths;
use crate::model::{Cursor, KernelEvent, KernelLog, Moment, Sequence, State, Uptime};

/// Each read returns one record, and skips it if it does not fit.
const LONGEST_RECORD: usize = 8192;

pub struct KmsgReader<'a> {
    paths: &'a Paths,
    source: io::Result<BufReader<File>>,
    events: Vec<KernelEvent>,
    gaps: Vec<Gap>,
    end: Cursor,
    /// With no cursor, nothing was promised about records that are already gone.
    expects_every_record: bool,
}

struct Gap {
    missing: Range<Sequence>,
    /// The stamps of the records on either side.
    between: Range<u64>,
}

impl<'a> KmsgReader<'a> {
    /// Reads what is there now, in case the probe takes long and the ring wraps meanwhile.
    pub fn open(paths: &'a Paths, state: &State, now: &Moment) -> Self {
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(paths.on_host("dev/kmsg"));
        let cursor = state
            .cursor
            .clone()
            .filter(|cursor| cursor.boot == now.boot);
        let mut reader = Self {
            paths,
            source: file.map(|file| BufReader::with_capacity(LONGEST_RECORD, file)),
            events: Vec::new(),
            gaps: Vec::new(),
            end: cursor.unwrap_or(Cursor {
                boot: now.boot.clone(),
                ..Cursor::default()
            }),
            expects_every_record: state.cursor.is_some(),
        };
        reader.catch_up();
        reader
    }

    pub fn catch_up(&mut self) {
        let mut line = Vec::new();
        while let Ok(source) = &mut self.source {
            line.clear();
            match source.read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(_) if self.is_behind_the_cursor(&line) => {}
                Ok(_) => self.take(&String::from_utf8_lossy(&line)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // The ring overtook us. The next record's number shows the gap.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Err(error) => self.source = Err(error),
            }
        }
    }

    /// Nearly every record is, so this looks no further than its number.
    fn is_behind_the_cursor(&self, line: &[u8]) -> bool {
        KmsgRecord::sequence_of(line).is_some_and(|sequence| sequence < self.end.next)
    }

    fn take(&mut self, line: &str) {
        let Some(record) = KmsgRecord::parse(line) else {
            return;
        };
        if record.sequence > self.end.next && self.expects_every_record {
            self.gaps.push(Gap {
                missing: self.end.next..record.sequence,
                between: self.end.last_stamp..record.stamp,
            });
        }
        if let Some(message) = record.message() {
            self.events.push(KernelEvent {
                sequence: record.sequence,
                at: Uptime(record.stamp),
                message,
            });
        }
        self.end.next = Sequence(record.sequence.0.saturating_add(1));
        self.end.last_stamp = record.stamp;
        self.expects_every_record = true;
    }

    /// Everything new, with the gaps filled from the journal where it can be.
    pub fn finish(mut self, state: &State, now: &Moment) -> KernelLog {
        self.fill_gaps();
        let drift = self.clock_drift();
        for event in &mut self.events {
            event.at = Uptime(event.at.0.saturating_add_signed(drift));
        }

        let crashed_under_a_job = state.cursor.as_ref().filter(|cursor| {
            cursor.boot != now.boot && state.runs.iter().any(|run| run.ended.is_none())
        });
        let kmsg = self.paths.on_host("dev/kmsg");
        KernelLog {
            before_crash: crashed_under_a_job
                .map(|cursor| journal::after(self.paths, cursor))
                .unwrap_or_default(),
            events: self.events,
            gaps: self.gaps.into_iter().map(|gap| gap.missing).collect(),
            end: self.end,
            unreadable: self.source.err().map(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => format!(
                    "no right to read the kernel log {}; run as root",
                    kmsg.display()
                ),
                _ => format!("cannot read the kernel log {}: {error}", kmsg.display()),
            }),
        }
    }

    fn fill_gaps(&mut self) {
        let Some(first) = self.gaps.first() else {
            return;
        };
        let journal = journal::latest(
            self.paths,
            &self.end.boot,
            self.end.next.0 - first.missing.start.0,
        );
        self.gaps.retain(|Gap { missing, between }| {
            let is_in_the_gap = |entry: &&journal::Entry| {
                (missing.start == Sequence(0) || entry.stamp > between.start)
                    && entry.stamp < between.end
            };
            let found: Vec<&journal::Entry> = journal.iter().filter(is_in_the_gap).collect();
            let last_missing = Sequence(missing.end.0 - 1);
            self.events
                .extend(found.iter().filter_map(|entry| entry.event(last_missing)));
            // The journal loses records too, so only a full count closes the gap.
            (found.len() as u64) < missing.end.0 - missing.start.0
        });
        self.events.sort_by_key(|event| event.sequence);
    }

    /// Microseconds to add to a stamp to get uptime.
    ///
    /// NTP steers uptime but not the kernel's stamps, and the two part by seconds a day. The raw
    /// monotonic clock is not steered either, so it measures the difference. A saved file has none.
    fn clock_drift(&self) -> i64 {
        let is_the_device = |source: &BufReader<File>| {
            source
                .get_ref()
                .metadata()
                .is_ok_and(|file| file.file_type().is_char_device())
        };
        if self.events.is_empty() || !self.source.as_ref().is_ok_and(is_the_device) {
            return 0;
        }
        let raw: Uptime = Duration::try_from(clock_gettime(ClockId::MonotonicRaw))
            .unwrap_or_default()
            .into();
        boot_clock().0.wrapping_sub(raw.0).cast_signed()
    }
}
