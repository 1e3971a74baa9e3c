//! Reads `/dev/kmsg` from a cursor on. The device cannot seek, so each reader walks the whole ring.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Deadline;
use super::journal::Journal;
use crate::checks::xid::KmsgRecord;
use crate::host::boot_clock;
use crate::model::config::Paths;
use crate::model::{
    Cursor, KernelEvent, KernelLog, LogGap, Moment, RecoveredGap, Sequence, State, Uptime,
};

/// Each read returns one record, and skips it if it does not fit.
const LONGEST_RECORD: usize = 8192;
/// A job may be waiting. What takes the journal longer is left for later.
const TIME_FOR_NEW_GAPS: Duration = Duration::from_millis(1500);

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
    stamps: Range<u64>,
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
            let is_from_the_boot = self.end.next == Sequence(0);
            self.gaps.push(Gap {
                missing: self.end.next..record.sequence,
                stamps: self.end.last_stamp + u64::from(!is_from_the_boot)..record.stamp,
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
    pub fn finish(mut self, state: &State, time_for_old_gaps: Duration) -> KernelLog {
        let mut log = KernelLog::default();
        let paths = self.paths;
        let mut fetch = |journal: &Journal, gap: &LogGap, sequence| {
            let fetched = journal.fetch(gap, sequence);
            if let Some(error) = fetched.error {
                let later = "the rest of the lost kernel log is left for the health check";
                log.journal_trouble = Some(format!("journalctl {error}; {later}"));
            }
            (fetched.events, fetched.rest)
        };

        let journal = Journal {
            paths,
            deadline: Deadline::after(TIME_FOR_NEW_GAPS),
        };
        for Gap { missing, stamps } in std::mem::take(&mut self.gaps) {
            let gap = LogGap {
                boot: self.end.boot.clone(),
                stamps,
            };
            let (events, rest) = fetch(&journal, &gap, Sequence(missing.end.0 - 1));
            if rest.is_some() || !journal.has_all(&gap, missing.end.0 - missing.start.0) {
                log.gaps.push(missing);
            }
            self.events.extend(events);
            log.unread_gaps.extend(rest);
        }
        self.events.sort_by_key(|event| event.sequence);

        let has_open_runs = state.runs.iter().any(|run| run.ended.is_none());
        if let Some(cursor) = &state.cursor
            && cursor.boot != self.end.boot
            && has_open_runs
        {
            let until_the_crash = LogGap {
                boot: cursor.boot.clone(),
                stamps: cursor.last_stamp + 1..u64::MAX,
            };
            let (events, rest) = fetch(&journal, &until_the_crash, cursor.next);
            log.before_crash = events;
            log.unread_gaps.extend(rest);
        }

        let journal = Journal {
            paths,
            deadline: Deadline::after(time_for_old_gaps),
        };
        for gap in state
            .unread_gaps
            .iter()
            .filter(|_| !time_for_old_gaps.is_zero())
        {
            let (events, rest) = fetch(&journal, gap, Sequence::default());
            log.recovered.push(RecoveredGap {
                gap: gap.clone(),
                events,
                rest,
            });
        }

        log.events = std::mem::take(&mut self.events);
        let drift = self.clock_drift();
        let recovered = log
            .recovered
            .iter_mut()
            .flat_map(|recovered| &mut recovered.events);
        for event in log.events.iter_mut().chain(recovered) {
            event.at = Uptime(event.at.0.saturating_add_signed(drift));
        }
        let kmsg = paths.on_host("dev/kmsg");
        KernelLog {
            end: self.end,
            unreadable: self.source.err().map(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => format!(
                    "no right to read the kernel log {}; run as root",
                    kmsg.display()
                ),
                _ => format!("cannot read the kernel log {}: {error}", kmsg.display()),
            }),
            ..log
        }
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
        if !self.source.as_ref().is_ok_and(is_the_device) {
            return 0;
        }
        let raw: Uptime = Duration::try_from(clock_gettime(ClockId::MonotonicRaw))
            .unwrap_or_default()
            .into();
        boot_clock().0.wrapping_sub(raw.0).cast_signed()
    }
}
