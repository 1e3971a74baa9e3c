//! Picks the lines that matter out of one file, fed to it a block at a time.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr2};
use regex::bytes::Regex;

use super::burst::Place;
use super::copies::Machine;
use super::entry::Entry;
use super::file::{LogFile, Settings};
use super::headings::{Headings, unwrapped};
use super::incident::{SavedIncident, saved_incidents};
use super::messages::{Messages, Repeat, Saved};
use super::prefix::{NoPrefix, Prefix};
use super::pretty::PrettyJson;
use super::record::{Record, Records};
use super::search::{NEEDLES, NEEDLES_IN_A_TRACE, start_of_a_gpus_message, start_of_any_message};
use super::stamp::Stamp;
use super::storm::Storm;
use crate::checks::xid::LineReader;
use crate::model::DIGEST_MARKER;
use crate::reports::fleet::Span;

/// The ways in which dmesg, /dev/kmsg and the journal mark a line as the kernel's.
static KERNEL_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let marks = [
        r"\[ *[0-9]+\.[0-9]{6}[\] ]",
        r"\[[ <]*\+? *[0-9]+\.[0-9]{6}>?\] ",
        r"^\[.* [0-9]{2}:[0-9]{2}(:[0-9]{2} [0-9]{4})?\] ",
        "^[0-9]+,[0-9]+,[0-9]+,[-c+]",
        "T[0-9:]{8},[0-9]{6}[+-]",
        r#"kern *:| kernel - |"kern(el)?""#,
    ];
    Regex::new(&format!("(?m){}", marks.join("|"))).expect("a valid pattern")
});

pub struct LogReader<'a> {
    /// That of the next line.
    place: Place,
    pretty: Option<PrettyJson>,
    records: Records,
    headings: Option<Headings>,
    /// That of the line before, if it mattered too.
    previous: Option<Prefix>,
    /// `dmesg -H` dates only the first line of each minute. `None` in any other kind of file.
    minute: Option<Stamp>,
    /// For how many more blocks a call trace may go on. Older kernels do not mark its end.
    blocks_in_a_trace: u8,
    messages: Messages<'a>,
    storm: Storm,
}

impl<'a> LogReader<'a> {
    /// `file` tells this file from others. Dates with no year fall in the year before `horizon`.
    pub fn new(name: &str, file: usize, horizon: Timestamp, settings: &'a Settings) -> Self {
        Self {
            place: Place { file, line: 1 },
            pretty: None,
            records: Records::default(),
            headings: None,
            previous: None,
            minute: None,
            blocks_in_a_trace: 0,
            messages: Messages::new(name, horizon, settings),
            storm: Storm::default(),
        }
    }

    /// The number of the line that the next block starts with.
    pub fn line_number(&self) -> u64 {
        self.place.line
    }

    pub fn has_kernel_lines(&self) -> bool {
        self.messages.found.has_kernel_lines
    }

    /// `block` must end where a line does.
    pub fn feed(&mut self, block: &[u8]) {
        if memchr(b'\n', block).is_none() && block.contains(&b'\r') {
            // Its lines end in a carriage return alone.
            return self.feed(
                String::from_utf8_lossy(block)
                    .replace('\r', "\n")
                    .as_bytes(),
            );
        }
        if self.place.line == 1 && self.pretty.is_none() {
            self.learn_the_form(block);
        }
        match self.pretty.as_mut().map(|pretty| pretty.compact(block)) {
            Some(records) => self.search(&records),
            None => self.search(block),
        }
    }

    pub fn finish(mut self) -> LogFile {
        if let Some(pretty) = self.pretty.take() {
            self.search(&pretty.leftover());
        }
        self.messages.finish()
    }

    fn learn_the_form(&mut self, first_block: &[u8]) {
        self.pretty = PrettyJson::if_it_opens(first_block);
        self.records = Records::of(first_block);
        self.headings = Headings::if_it_has_any(&plain_text(first_block));
        let lines = first_block.split(|byte| *byte == b'\n');
        let room_for_a_heading = if self.headings.is_some() { 6 } else { 2 };
        self.minute = lines.take(room_for_a_heading).find_map(minute_of);
        self.messages.found.has_kernel_lines = KERNEL_LINE.is_match(first_block);
    }

    fn search(&mut self, block: &[u8]) {
        self.messages.found.has_kernel_lines =
            self.has_kernel_lines() || memmem::find(block, b"kernel:").is_some();

        let mut rest = block;
        while let Some(needle) = self.needles().find(rest) {
            let (before, after) = rest.split_at(needle.start());
            let start = memrchr2(b'\n', b'\r', before).map_or(0, |at| at + 1);
            let end = before.len() + memchr2(b'\n', b'\r', after).unwrap_or(after.len());
            self.pass_over(&before[..start]);
            let (line, needle_at) = (&rest[start..end], before.len() - start);
            rest = &rest[end..];
            if self.read_again(line, needle_at) {
                rest = self.follow_the_storm(rest, needle_at);
            } else if let Some(repeat) = self.read_line(&String::from_utf8_lossy(line))
                && let Some(prefix) = &self.previous
            {
                self.storm.remember(line, needle_at, prefix, repeat);
            }
        }
        self.pass_over(rest);
        self.blocks_in_a_trace = self.blocks_in_a_trace.saturating_sub(1);
        // Last, since the block's errors may have shown which year it is.
        let lines = block.trim_ascii().split(|byte| *byte == b'\n');
        self.cover(lines.clone());
        self.cover(lines.rev());
    }

    fn needles(&self) -> &'static Regex {
        match self.blocks_in_a_trace {
            0 => &NEEDLES,
            _ => &NEEDLES_IN_A_TRACE,
        }
    }

    fn pass_over(&mut self, lines: &[u8]) {
        self.place.line += memchr_iter(b'\n', lines).count() as u64;
        self.previous.take_if(|_| !lines.trim_ascii().is_empty());
        if self.minute.is_some() {
            let mut latest_first = lines.rsplit(|byte| *byte == b'\n');
            self.minute = latest_first.find_map(minute_of).or(self.minute);
        }
        if let Some(headings) = &mut self.headings {
            let text = plain_text(lines);
            text.lines().for_each(|line| headings.read(line));
        }
    }

    /// Learns what time the file covers from the first of `lines` that had its clock set.
    fn cover<'b>(&mut self, lines: impl Iterator<Item = &'b [u8]>) {
        let stamp_of = |line: &[u8]| match self.records.parse(&plain_text(line)).first() {
            Some(record) => record.prefix().stamp,
            None => {
                let opening = String::from_utf8_lossy(&line[..line.len().min(64)]);
                Stamp::find(&opening).map(|(stamp, _)| stamp)
            }
        };
        let stamps = lines.map_while(|line| stamp_of(line).filter(|it| *it != Stamp::Unclear));
        let mut set = stamps.filter(|stamp| !stamp.may_be_of_an_unset_clock());
        if let Some(time) = set.find_map(|stamp| self.messages.calendar.resolve(stamp)) {
            self.messages.found.span.cover(time);
        }
    }

    /// Returns false if the line has yet to be read.
    fn read_again(&mut self, line: &[u8], needle_at: usize) -> bool {
        let Some((prefix, repeat)) = self.storm.recognise(line, needle_at) else {
            return false;
        };
        let is_counted = self.messages.read_again(repeat, &prefix, self.place.file);
        if is_counted {
            self.previous = Some(prefix);
        }
        is_counted
    }

    /// The next line is likely to be known too, and then needs no search. Returns what is left.
    fn follow_the_storm<'b>(&mut self, mut rest: &'b [u8], needle_at: usize) -> &'b [u8] {
        while let [b'\n', next @ ..] = rest {
            let (line, after) = next.split_at(memchr2(b'\n', b'\r', next).unwrap_or(next.len()));
            if line.len() < needle_at || !self.read_again(line, needle_at) {
                break;
            }
            self.place.line += 1;
            rest = after;
        }
        rest
    }

    /// Returns a repeat only for a line of plain text that owes nothing to the lines above it.
    fn read_line(&mut self, line: &str) -> Option<Repeat> {
        // A crash can leave zeros where a line should start.
        let line = line.trim_start_matches('\0').trim_end();
        if Entry::is_in_history_line(line) {
            self.keep(Entry::from_history(line));
            return None;
        }
        let records = self.records.parse(line);
        // If no message has the needle, it is in a field whose name is not known.
        let has_the_needle = |record: &Record| self.needles().is_match(record.message().as_bytes());
        if records.iter().any(has_the_needle) {
            records.iter().for_each(|record| self.read_record(record));
            return None;
        }
        let line = plain_text(line.as_bytes());
        let Some(headings) = &mut self.headings else {
            return self.read_text(&line, None);
        };
        headings.read(&line);
        for line in unwrapped(&line).lines() {
            self.read_text(line, None);
        }
        None
    }

    fn read_record(&mut self, record: &Record) {
        let message = record.message();
        if record.is_gpuvets() && message.contains(DIGEST_MARKER) {
            self.keep(Entry::from_syslog(message));
        } else {
            self.read_text(&plain_text(message.as_bytes()), Some(record));
        }
    }

    /// `record` is the one that has this text as its message.
    fn read_text(&mut self, line: &str, record: Option<&Record>) -> Option<Repeat> {
        if Entry::is_in_syslog_line(line) {
            self.keep(Entry::from_syslog(line));
            return None;
        }
        let start = start_of_a_gpus_message(line);
        let (prefix, message) = line.split_at(start.unwrap_or_else(|| start_of_any_message(line)));
        let (prefix, repeats) = without_repeat_count(prefix);
        let text = repeats.and(message.strip_suffix(']')).unwrap_or(message);
        let prefix = Prefix::parse(prefix).and_then(|own| match record {
            Some(record) if record.may_be_the_kernels() => Ok(own.inside(&record.prefix())),
            Some(_) => Err(NoPrefix::Quote),
            None => Ok(own),
        });
        let is_a_broken_row = record.is_none() && self.records.is_a_table();
        let prefix = if is_a_broken_row {
            Err(NoPrefix::Fields)
        } else {
            prefix
        };

        let tally = &mut self.messages.found.tally;
        let errors = || u64::from(LineReader::default().read(text).is_some());
        match prefix {
            Err(NoPrefix::Quote) => tally.quoted += errors(),
            Err(NoPrefix::Fields) => tally.in_unknown_records += errors(),
            Ok(prefix) => {
                if record.is_some() && prefix.host.is_none() && self.headings.is_none() {
                    tally.in_hostless_records += errors();
                }
                self.messages.found.has_kernel_lines |= start.is_some();
                return self.read_message(prefix, text, repeats.unwrap_or(1));
            }
        }
        None
    }

    fn keep(&mut self, entry: Option<Entry>) {
        let found = &mut self.messages.found;
        match entry {
            Some(entry) => {
                found.span.cover(entry.digest.time);
                found.entries.push(entry);
            }
            None => found.tally.damaged += 1,
        }
    }

    fn read_message(&mut self, mut prefix: Prefix, text: &str, lines: u32) -> Option<Repeat> {
        let has_its_own_time = !prefix.follows_on && self.minute.is_none();
        if let Some(headings) = &self.headings {
            headings.label(&mut prefix);
        }
        let is_from_there = |before: &Prefix| prefix.host.is_none() || prefix.host == before.host;
        let inherited = self.previous.take();
        let inherited = inherited.filter(|before| prefix.follows_on && is_from_there(before));
        let mut prefix = inherited.unwrap_or(prefix);
        if self.minute.is_some() {
            prefix.stamp = prefix.stamp.or(self.minute.filter(|_| prefix.follows_on));
            self.minute = prefix.stamp.or(self.minute);
        }
        let read = self.messages.read(&Saved {
            prefix: &prefix,
            text,
            lines,
            place: self.place,
        });
        if read.is_in_a_trace {
            // This one, and the next in case the trace runs over into it.
            self.blocks_in_a_trace = 2;
        }
        self.previous = Some(prefix);
        read.repeat.filter(|_| has_its_own_time)
    }
}

/// For a log that is in memory, and has no others beside it.
pub fn read_alone(
    log: &[u8],
    horizon: Timestamp,
    settings: &Settings,
) -> (Vec<SavedIncident>, Vec<Entry>, Span) {
    let mut reader = LogReader::new("log", 0, horizon, settings);
    reader.feed(log);
    let mut file = reader.finish();
    let (entries, span) = (std::mem::take(&mut file.entries), file.span);
    let (mut machine, mut bursts) = (Machine::default(), Vec::new());
    machine.add(file);
    machine.finish("log", &mut bursts);
    (saved_incidents(bursts, &settings.overrides), entries, span)
}

/// The date of a line that opens as `[Mar14 10:20]`, perhaps in colour.
fn minute_of(line: &[u8]) -> Option<Stamp> {
    Stamp::of_a_minute(&plain_text(&line[..line.len().min(32)]))
}

/// Undoes a terminal's colours, and the no-break spaces of a log pasted from a ticket.
fn plain_text(bytes: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(bytes);
    if text.is_ascii() && !text.contains('\x1b') {
        return text;
    }
    let uncoloured = anstream::adapter::strip_str(&text).to_string();
    uncoloured.replace(['\u{a0}', '\u{feff}'], " ").into()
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
