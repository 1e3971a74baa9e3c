//! Reads `/dev/kmsg` from a cursor on. The device cannot seek, so each reader walks the whole ring.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader};
use std::mem;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Deadline;
use super::journal::{Fetched, Journal};
use super::pci_tree::{self, PciTree};
use crate::checks::xid::{KmsgRecord, LineReader, thin_out};
use crate::host::boot_clock;
use crate::model::config::Paths;
use crate::model::{Cursor, KernelLog, LogGap, Moment, RecoveredGap, Sequence, State, Uptime};

/// Each read returns one record, and skips it if it does not fit.
const LONGEST_RECORD: usize = 8192;
/// A job may be waiting. What takes the journal longer is left for later.
const TIME_FOR_NEW_GAPS: Duration = Duration::from_millis(1500);
/// These bound a reader's memory, however long the log.
const RECORDS_IN_A_BATCH: usize = 1000;
const EVENTS_BEFORE_THINNING: usize = 4096;

pub struct KmsgReader<'a> {
    paths: &'a Paths,
    source: io::Result<BufReader<File>>,
    /// A plain file can end in the middle of a record that is still being written.
    line: Vec<u8>,
    is_behind: bool,
    /// A batch is taken off the ring before any gap in it is filled, since the ring may be wrapping.
    pieces: Vec<Piece>,
    /// What the batches so far have had.
    found: KernelLog,
    thinned_to: usize,
    time_for_new_gaps: Duration,
    end: Cursor,
    /// With no cursor, nothing was promised about records that are already gone.
    expects_every_record: bool,
}

/// How to wait for more of the log.
pub struct Tail<'a> {
    /// `None` for a plain file, which is always readable.
    pub device: Option<BorrowedFd<'a>>,
    /// There is more already.
    pub is_behind: bool,
}

enum Piece {
    Record(String),
    Gap {
        missing: Range<Sequence>,
        stamps: Range<u64>,
    },
}

impl<'a> KmsgReader<'a> {
    pub fn open(paths: &'a Paths, state: &State, now: &Moment) -> Self {
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(paths.on_host("dev/kmsg"));
        let cursor = state
            .cursor
            .clone()
            .filter(|cursor| cursor.boot == now.boot);
        Self {
            paths,
            source: file.map(|file| BufReader::with_capacity(LONGEST_RECORD, file)),
            line: Vec::new(),
            is_behind: false,
            pieces: Vec::new(),
            found: KernelLog::default(),
            thinned_to: 0,
            time_for_new_gaps: TIME_FOR_NEW_GAPS,
            end: cursor.unwrap_or(Cursor {
                boot: now.boot.clone(),
                ..Cursor::default()
            }),
            expects_every_record: state.cursor.is_some(),
        }
    }

    pub fn catch_up(&mut self) {
        self.read_a_batch();
        while self.is_behind {
            self.find_events();
            self.read_a_batch();
        }
        self.end_line();
    }

    pub fn read_a_batch(&mut self) {
        while let Ok(source) = &mut self.source
            && self.pieces.len() < RECORDS_IN_A_BATCH
        {
            match source.read_until(b'\n', &mut self.line) {
                Ok(_) if self.line.ends_with(b"\n") => self.end_line(),
                Ok(_) => break,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // The ring overtook us. The next record's number shows the gap.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Err(error) => self.source = Err(error),
            }
        }
        self.is_behind = self.pieces.len() >= RECORDS_IN_A_BATCH;
    }

    fn end_line(&mut self) {
        let mut line = mem::take(&mut self.line);
        if !self.is_behind_the_cursor(&line) {
            self.take(&String::from_utf8_lossy(&line));
        }
        line.clear();
        self.line = line;
    }

    pub fn tail(&self) -> io::Result<Tail<'_>> {
        self.source.as_ref().map_err(io::Error::kind)?;
        Ok(Tail {
            device: self.device().map(File::as_fd),
            is_behind: self.is_behind,
        })
    }

    fn device(&self) -> Option<&File> {
        let file = self.source.as_ref().ok()?.get_ref();
        file.metadata()
            .ok()?
            .file_type()
            .is_char_device()
            .then_some(file)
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
            self.pieces.push(Piece::Gap {
                missing: self.end.next..record.sequence,
                stamps: self.end.last_stamp + u64::from(!is_from_the_boot)..record.stamp,
            });
        }
        self.pieces.push(Piece::Record(line.to_owned()));
        self.end.next = Sequence(record.sequence.0.saturating_add(1));
        self.end.last_stamp = record.stamp;
        self.expects_every_record = true;
    }

    /// Everything new, with the gaps filled from the journal where it can be.
    pub fn hand_over(&mut self, state: &State, time_for_old_gaps: Duration) -> KernelLog {
        self.find_events();
        let mut log = mem::take(&mut self.found);
        let time_left = mem::replace(&mut self.time_for_new_gaps, TIME_FOR_NEW_GAPS);
        let paths = self.paths;
        let bus = &PciTree::new(paths, &self.end.gpu_routes);
        let journal_for = |time| Journal {
            paths,
            bus,
            deadline: Deadline::after(time),
        };

        // It may have killed a job, or be a fault that no reboot cures.
        if let Some(cursor) = &state.cursor
            && cursor.boot != self.end.boot
        {
            let until_the_crash = LogGap {
                boot: cursor.boot.clone(),
                stamps: cursor.last_stamp + 1..u64::MAX,
                unfinished: cursor.unfinished,
            };
            // The GPU that crashed the node may not have come back.
            let bus = &PciTree::new(paths, &cursor.gpu_routes);
            let journal = Journal {
                bus,
                ..journal_for(time_left)
            };
            let fetched = fetch(&journal, &until_the_crash, cursor.next, &mut log);
            log.before_crash = fetched.events;
            log.unread_gaps.extend(fetched.rest);
        }

        let journal = journal_for(time_for_old_gaps);
        for gap in state
            .unread_gaps
            .iter()
            .filter(|_| !time_for_old_gaps.is_zero())
        {
            let Fetched { events, rest, .. } = fetch(&journal, gap, Sequence::default(), &mut log);
            log.recovered.push(RecoveredGap {
                gap: gap.clone(),
                events,
                rest,
            });
        }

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
            end: self.end.clone(),
            unreadable: self.source.as_ref().err().map(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => format!(
                    "no right to read the kernel log {}; run as root",
                    kmsg.display()
                ),
                _ => format!("cannot read the kernel log {}: {error}", kmsg.display()),
            }),
            ..log
        }
    }

    /// Takes the ring's records and the journal's through one reader, in the order they were logged.
    fn find_events(&mut self) {
        let (paths, log) = (self.paths, &mut self.found);
        if self.end.gpu_routes.is_empty() {
            self.end.gpu_routes = pci_tree::gpu_routes(paths);
        }
        let bus = &PciTree::new(paths, &self.end.gpu_routes);
        let mut reader = LineReader::resume(self.end.unfinished);
        for piece in self.pieces.drain(..) {
            match piece {
                Piece::Record(line) => {
                    let look_up = |device| bus.look_up(device);
                    let events = KmsgRecord::parse(&line).map(|it| it.events(&mut reader, look_up));
                    log.events.extend(events.into_iter().flatten());
                }
                Piece::Gap { missing, stamps } => {
                    let gap = LogGap {
                        boot: self.end.boot.clone(),
                        stamps,
                        unfinished: reader.unfinished(),
                    };
                    let deadline = Deadline::after(self.time_for_new_gaps);
                    let journal = &Journal {
                        paths,
                        bus,
                        deadline,
                    };
                    let fetched = fetch(journal, &gap, Sequence(missing.end.0 - 1), log);
                    let records = missing.end.0 - missing.start.0;
                    if fetched.rest.is_none() && journal.has_all(&gap, records) {
                        reader = LineReader::resume(fetched.unfinished);
                    } else {
                        reader = LineReader::default();
                        log.gaps.push(missing);
                    }
                    log.events.extend(fetched.events);
                    log.unread_gaps.extend(fetched.rest);
                    self.time_for_new_gaps = deadline.remaining();
                }
            }
        }
        self.end.unfinished = reader.unfinished();
        if log.events.len() > EVENTS_BEFORE_THINNING + 2 * self.thinned_to {
            thin_out(&mut log.events);
            self.thinned_to = log.events.len();
        }
    }

    /// Microseconds to add to a stamp to get uptime.
    ///
    /// NTP steers uptime but not the kernel's stamps, and the two part by seconds a day. The raw
    /// monotonic clock is not steered either, so it measures the difference. A saved file has none.
    fn clock_drift(&self) -> i64 {
        if self.device().is_none() {
            return 0;
        }
        let raw: Uptime = Duration::try_from(clock_gettime(ClockId::MonotonicRaw))
            .unwrap_or_default()
            .into();
        boot_clock().0.wrapping_sub(raw.0).cast_signed()
    }
}

fn fetch(journal: &Journal, gap: &LogGap, sequence: Sequence, log: &mut KernelLog) -> Fetched {
    let fetched = journal.fetch(gap, sequence);
    if let Some(error) = &fetched.error {
        let later = "the rest of the lost kernel log is left for the health check";
        log.journal_trouble = Some(format!("journalctl {error}; {later}"));
    }
    fetched
}
