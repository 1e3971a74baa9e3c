//! Picks the lines that matter out of one file, fed to it a block at a time.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use memchr::{memchr_iter, memchr2, memmem, memrchr2};
use regex::bytes::Regex;

use super::burst::{Burst, Bursts, Clock, Host, Kind, Micros};
use super::context::{BOOT_BANNER, Context};
use super::copies::drop_shifted_copies;
use super::entry::{Entry, HISTORY_OPENING};
use super::journal::{JournalEntry, PrettyJournal};
use super::judge::assess_saved;
use super::prefix::Prefix;
use super::stamp::{Calendar, Stamp};
use crate::checks::xid::parse_message;
use crate::model::{ClassOverrides, DIGEST_MARKER};
use crate::reports::fleet::{NodeName, Span};

/// Every line that matters holds one of these. They are plain strings so that the search is vectorised.
static NEEDLES: LazyLock<Regex> = LazyLock::new(|| {
    let bytes = r#""MESSAGE":["#;
    let needles = [
        "NVRM",
        "SXid",
        BOOT_BANNER,
        DIGEST_MARKER,
        HISTORY_OPENING,
        bytes,
    ];
    Regex::new(&needles.map(regex::escape).join("|")).expect("plain strings")
});

/// How the kernel's messages of interest begin.
static OPENINGS: LazyLock<Regex> = LazyLock::new(|| {
    let openings = format!(r"NVRM: |NVRM \w+: |nvidia-nvswitch|SXid \(|{BOOT_BANNER}");
    Regex::new(&format!("(?-u){openings}")).expect("a valid pattern")
});

/// The ways in which dmesg, /dev/kmsg and the journal mark a line as the kernel's.
static KERNEL_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let marks = [
        r"\[ *[0-9]+\.[0-9]{6}[\] ]",
        r"^\[.* [0-9]{2}:[0-9]{2}(:[0-9]{2} [0-9]{4})?\] ",
        "^[0-9]+,[0-9]+,[0-9]+,[-c+]",
        "T[0-9:]{8},[0-9]{6}[+-]",
        r#"kern *:| kernel - |"kernel""#,
    ];
    Regex::new(&format!("(?m){}", marks.join("|"))).expect("a valid pattern")
});

#[derive(Clone, Debug)]
pub struct Settings {
    pub zone: TimeZone,
    pub overrides: ClassOverrides,
    /// Repeats further apart than this stay apart.
    pub longest_pause: Duration,
}

/// Lines that were not taken at face value.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub yearless: u64,
    /// The years that those lines were put in.
    pub assumed_years: BTreeSet<i16>,
    pub unclear_dates: u64,
    pub quoted: u64,
    pub damaged: u64,
    /// The driver's guess at a hang, which names no GPU and asks for no remedy.
    pub watchdog: u64,
}

/// All that one file held.
#[derive(Debug, Default)]
pub struct LogFile {
    pub bursts: Vec<Burst>,
    pub entries: Vec<Entry>,
    pub has_kernel_lines: bool,
    /// From its first dated line to its last, errors or not.
    pub span: Span,
    pub tally: Tally,
}

pub struct LogReader<'a> {
    settings: &'a Settings,
    name: Rc<str>,
    index: usize,
    calendar: Calendar,
    pretty: Option<PrettyJournal>,
    line_number: u64,
    /// That of the line before, if it was the driver's too.
    previous: Option<Prefix>,
    /// `dmesg -H` dates only the first line of each minute. `None` in any other kind of file.
    minute: Option<Stamp>,
    hosts: HashMap<Host, Context>,
    bursts: Bursts,
    found: LogFile,
}

impl<'a> LogReader<'a> {
    /// `index` tells this file from others. Dates with no year fall in the year before `horizon`.
    pub fn new(name: &str, index: usize, horizon: Timestamp, settings: &'a Settings) -> Self {
        Self {
            settings,
            name: name.into(),
            index,
            calendar: Calendar {
                zone: settings.zone.clone(),
                horizon,
            },
            pretty: None,
            line_number: 1,
            previous: None,
            minute: None,
            hosts: HashMap::new(),
            bursts: Bursts::default(),
            found: LogFile::default(),
        }
    }

    /// The number of the line that the next block starts with.
    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// `block` must end where a line does.
    pub fn feed(&mut self, block: &[u8]) {
        if self.line_number == 1 && self.pretty.is_none() {
            self.pretty = PrettyJournal::if_it_opens(block);
        }
        match self.pretty.as_mut().map(|pretty| pretty.compact(block)) {
            Some(entries) => self.search(&entries),
            None => self.search(block),
        }
    }

    fn search(&mut self, block: &[u8]) {
        self.found.has_kernel_lines = self.found.has_kernel_lines
            || memmem::find(block, b"kernel:").is_some()
            || (self.line_number == 1 && KERNEL_LINE.is_match(block));

        if self.line_number == 1 {
            self.minute = block
                .split(|byte| *byte == b'\n')
                .take(2)
                .find_map(minute_of);
        }

        let mut rest = block;
        while let Some(needle) = NEEDLES.find(rest) {
            let (before, after) = rest.split_at(needle.start());
            let start = memrchr2(b'\n', b'\r', before).map_or(0, |at| at + 1);
            let end = before.len() + memchr2(b'\n', b'\r', after).unwrap_or(after.len());
            self.pass_over(&before[..start]);
            self.read_line(&String::from_utf8_lossy(&rest[start..end]));
            rest = &rest[end..];
        }
        self.pass_over(rest);
        // Last, since the block's errors may have shown which year it is.
        self.cover(block);
    }

    pub fn finish(mut self) -> LogFile {
        if let Some(pretty) = self.pretty.take() {
            self.search(&pretty.leftover());
        }
        let mut bursts = self.bursts.into_vec();
        // dmesg names no host, but the rest of a bug report does.
        let named = self.hosts.keys().filter(|host| host.name().is_some());
        if let Ok(only) = named.exactly_one() {
            bursts
                .iter_mut()
                .for_each(|burst| burst.host = only.clone());
        }
        drop_shifted_copies(&mut bursts);
        LogFile {
            bursts,
            ..self.found
        }
    }

    fn pass_over(&mut self, lines: &[u8]) {
        self.line_number += memchr_iter(b'\n', lines).count() as u64;
        self.previous.take_if(|_| !lines.trim_ascii().is_empty());
        if self.minute.is_some() {
            let mut latest_first = lines.rsplit(|byte| *byte == b'\n');
            self.minute = latest_first.find_map(minute_of).or(self.minute);
        }
    }

    /// Learns what time the file covers, without reading every line.
    fn cover(&mut self, block: &[u8]) {
        let mut lines = block.trim_ascii().split(|byte| *byte == b'\n');
        for line in [lines.next(), lines.next_back()].into_iter().flatten() {
            let stamp = match JournalEntry::parse(&String::from_utf8_lossy(line)) {
                Some(entry) => entry.prefix().stamp,
                None => {
                    let opening = String::from_utf8_lossy(&line[..line.len().min(64)]);
                    Stamp::find(&opening).map(|(stamp, _)| stamp)
                }
            };
            if let Some(time) = stamp.and_then(|stamp| self.calendar.resolve(stamp)) {
                self.found.span.cover(time);
            }
        }
    }

    fn read_line(&mut self, line: &str) {
        // A crash can leave zeros where a line should start.
        let line = line.trim_start_matches('\0').trim_end();
        if Entry::is_in_history_line(line) {
            return self.keep(Entry::from_history(line));
        }
        let Some(entry) = JournalEntry::parse(line) else {
            return self.read_text(line);
        };
        let message = entry.message();
        if entry.is_gpuvets() && message.contains(DIGEST_MARKER) {
            self.keep(Entry::from_syslog(&message));
        } else if entry.may_be_the_kernels() {
            self.read_message(entry.prefix(), &message, 1);
        }
    }

    fn read_text(&mut self, line: &str) {
        let line = as_plain_text(line);
        if Entry::is_in_syslog_line(&line) {
            return self.keep(Entry::from_syslog(&line));
        }
        let Some(opening) = OPENINGS.find(line.as_bytes()) else {
            return;
        };
        let (prefix, message) = line.split_at(opening.start());
        let (prefix, repeats) = without_repeat_count(prefix);
        match Prefix::parse(prefix) {
            Some(prefix) => {
                let message = repeats.and(message.strip_suffix(']')).unwrap_or(message);
                self.read_message(prefix, message, repeats.unwrap_or(1));
            }
            None => self.found.tally.quoted += u64::from(parse_message(message).is_some()),
        }
    }

    fn keep(&mut self, entry: Option<Entry>) {
        match entry {
            Some(entry) => {
                self.found.span.cover(entry.digest.time);
                self.found.entries.push(entry);
            }
            None => self.found.tally.damaged += 1,
        }
    }

    fn read_message(&mut self, prefix: Prefix, text: &str, lines: u32) {
        self.found.has_kernel_lines = true;
        let inherited = self.previous.take().filter(|_| prefix.follows_on);
        let mut prefix = inherited.unwrap_or(prefix);
        if self.minute.is_some() {
            prefix.stamp = prefix.stamp.or(self.minute.filter(|_| prefix.follows_on));
            self.minute = prefix.stamp.or(self.minute);
        }
        self.previous = Some(prefix.clone());
        let wall = prefix.stamp.and_then(|stamp| self.date(stamp));

        let host = match &prefix.host {
            Some(host) => Host::Named(NodeName::of(host)),
            None => Host::OfFile(self.name.clone()),
        };
        let context = self.hosts.entry(host.clone()).or_default();
        let message = context.read(text, prefix.uptime);
        // Without the comma after its code, a cut-off Xid 79 would pass for Xid 7.
        if has_a_numbered_header(text) && (message.is_none() || !text.contains(',')) {
            self.found.tally.damaged += 1;
            return;
        }
        let Some(message) = message else {
            if text.contains("GPU is probably locked") {
                self.found.tally.watchdog += u64::from(lines);
            }
            return;
        };

        let (file, boot) = (self.index, context.boot());
        let (clock, at) = match (wall, prefix.uptime) {
            (Some(wall), _) => (Clock::Wall, Micros(wall.as_microsecond())),
            (None, Some(uptime)) => (Clock::Uptime { file, boot }, uptime),
            (None, None) => (Clock::Stopped { file, boot }, Micros(0)),
        };
        let tally = &mut self.found.tally;
        if let Some(wall) = wall.filter(|_| prefix.stamp.is_some_and(Stamp::lacks_a_year)) {
            tally.yearless += 1;
            tally
                .assumed_years
                .insert(self.calendar.zone.to_datetime(wall).year());
        }
        tally.unclear_dates += u64::from(prefix.stamp.is_some() && wall.is_none());
        let line = Burst {
            host,
            clock,
            kind: Kind::of(&message, &assess_saved(&message, &self.settings.overrides)),
            first: at,
            last: at,
            lines: lines.into(),
            line_number: self.line_number,
            uptime: prefix.uptime,
            uuid: message.gpu().and_then(|pci| context.uuid_at(pci)),
            message,
        };
        self.bursts.add(line, self.settings.longest_pause);
    }

    fn date(&mut self, stamp: Stamp) -> Option<Timestamp> {
        let time = self.calendar.resolve(stamp)?;
        self.calendar.learn(stamp, time);
        self.found.span.cover(time);
        Some(time)
    }
}

/// The date of a line that opens as `[Mar14 10:20]`, perhaps in colour.
fn minute_of(line: &[u8]) -> Option<Stamp> {
    let opening = String::from_utf8_lossy(&line[..line.len().min(32)]);
    Stamp::of_a_minute(&as_plain_text(&opening))
}

/// Undoes a terminal's colours, and the no-break spaces of a log pasted from a ticket.
fn as_plain_text(line: &str) -> Cow<'_, str> {
    if line.is_ascii() && !line.contains('\x1b') {
        return line.into();
    }
    let uncoloured = anstream::adapter::strip_str(line).to_string();
    uncoloured.replace(['\u{a0}', '\u{feff}'], " ").into()
}

fn has_a_numbered_header(text: &str) -> bool {
    text.starts_with("NVRM: Xid (")
        || text.starts_with("SXid (")
        || (text.starts_with("nvidia-nvswitch") && text.contains(": SXid ("))
}

/// rsyslog's `message repeated 13 times: [ `.
fn without_repeat_count(prefix: &str) -> (&str, Option<u32>) {
    if !prefix.trim_end().ends_with('[') {
        return (prefix, None);
    }
    let folded = prefix
        .split_once("message repeated ")
        .and_then(|(prefix, rest)| {
            let (count, _) = rest.split_once(" times: [")?;
            Some((prefix, count.parse().ok()))
        });
    folded.unwrap_or((prefix, None))
}
