//! Reads whatever a logger put before a message: time, host and tag, in any of their arrangements.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Micros;
use super::stamp::Stamp;
use crate::checks::xid::KmsgRecord;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prefix {
    pub stamp: Option<Stamp>,
    pub uptime: Option<Micros>,
    pub host: Option<String>,
    /// The line takes its time from the one before: it is indented, or stamped `[ +0.000012]`.
    pub follows_on: bool,
}

/// `[ 12.345678]`, perhaps with dmesg's `<delta>`.
static UPTIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[ *([0-9]{1,10})[.,]([0-9]{6})(?: <[ 0-9.]*>)?\]").expect("a valid pattern")
});

/// The tags of kernel messages. journald says `unknown` of those written to /dev/kmsg by hand.
const KERNEL_TAGS: [&str; 8] = [
    "kernel",
    "kernel:",
    "[kernel]",
    "klogd:",
    "kernel[0]:",
    "kernel[-]:",
    "vmunix:",
    "unknown:",
];

/// RFC 5424's `[meta sequenceId="3"]`.
static STRUCTURED_DATA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\[[!-~]+( [!-~]+="[^"]*")+\]"#).expect("a valid pattern"));

const FACILITIES_AND_LEVELS: [&str; 13] = [
    "kern", "user", "daemon", "emerg", "alert", "crit", "err", "error", "warn", "warning",
    "notice", "info", "debug",
];

/// Room for a weekday, a zone's name or a collector's label, but not for a sentence.
const MOST_STRAY_WORDS: usize = 3;

impl Prefix {
    /// `None` if `text` is not a prefix, but the start of another message that goes on to quote the
    /// driver: a shell command in sudo's log, or a file name in a crash report.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(record) = KmsgRecord::parse(text) {
            return record.text.is_empty().then(|| Self {
                uptime: record.stamp.try_into().ok().map(Micros),
                ..Self::default()
            });
        }

        let text = &*STRUCTURED_DATA.replace_all(text, "");
        let (stamp, date_at) = Stamp::find(text).unzip();
        let (uptime, uptime_at) = find_uptime(text).unzip();
        let clock_at = date_at.or(uptime_at).unwrap_or_else(|| after_a_label(text));
        let (before, after) = (words(&text[..clock_at.start]), words(&text[clock_at.end..]));
        if before.len() > MOST_STRAY_WORDS || before.iter().any(is_a_program) {
            return None;
        }

        let is_untagged = |word: &&str| !word.ends_with(':');
        let named = match after.as_slice() {
            [] => None,
            // A relay may add its own tag.
            [others @ .., "kernel:", tag] | [others @ .., tag] if KERNEL_TAGS.contains(tag) => {
                let is_plain = others.len() <= MOST_STRAY_WORDS && others.iter().all(is_untagged);
                is_plain.then_some(others.last())?
            }
            [host] if is_untagged(host) => Some(host),
            _ => return None,
        };
        // pdsh, clush and talosctl put `host:` first.
        let labelled = before.iter().find_map(|word| word.strip_suffix(':'));
        let host = named
            .copied()
            .filter(|name| is_a_host(name) && (*name != "localhost" || labelled.is_none()))
            .or(labelled.filter(is_a_host));
        Some(Self {
            stamp,
            uptime,
            host: host.map(str::to_owned),
            follows_on: stamp.is_none()
                && uptime.is_none()
                && (text.contains('+') || text.ends_with("  ")),
        })
    }
}

fn find_uptime(text: &str) -> Option<(Micros, Range<usize>)> {
    let parts = UPTIME.captures(text)?;
    let micros = [&parts[1], &parts[2]].concat().parse().ok()?;
    Some((Micros(micros), parts.get(0)?.range()))
}

/// Where a clock would stand in a line that has none: after `host:` or grep's `file:`, if present.
fn after_a_label(text: &str) -> Range<usize> {
    let label = text.split(' ').next().and_then(|word| word.rfind(':'));
    let end = label.map_or(0, |colon| colon + 1);
    end..end
}

/// The words that could be a host, a tag or prose.
fn words(text: &str) -> Vec<&str> {
    let is_a_level = |word: &str| FACILITIES_AND_LEVELS.contains(&word);
    let is_a_caller = |word: &str| {
        let id = word.trim_start_matches('[').strip_prefix(['T', 'C']);
        id.and_then(|id| id.strip_suffix(']')?.parse::<u32>().ok())
            .is_some()
    };
    let is_framing = |word: &str| {
        let mut names = word.split(|c: char| !c.is_alphanumeric());
        let is_an_address = word
            .trim_end_matches(':')
            .parse::<std::net::IpAddr>()
            .is_ok();
        let is_wordless = names.all(|name| is_a_level(name) || !name.contains(char::is_alphabetic));
        (is_wordless && !is_an_address && !is_a_numbered_name(word))
            || is_a_caller(word)
            || word.starts_with('"')
    };
    // Some templates leave out the space before the kernel's own stamp.
    text.split_whitespace()
        .map(|word| {
            if word.starts_with("kernel:[") {
                "kernel:"
            } else {
                word
            }
        })
        .filter(|word| !is_framing(word))
        .collect()
}

/// `sudo[7]:`, as against clush's `gpu[1-4]:`.
fn is_a_program(word: &&str) -> bool {
    let inside = word
        .strip_suffix("]:")
        .and_then(|word| word.rsplit_once('['));
    inside.is_some_and(|(_, pid)| !pid.contains(['-', ',']))
}

/// `debug-01` and `10-1-2-3` are hosts, though they hold no word but a level's.
fn is_a_numbered_name(word: &str) -> bool {
    let is_plain = |part: &str| !part.is_empty() && part.chars().all(char::is_alphanumeric);
    let name = word.trim_end_matches(':');
    let is_numbered = name.contains('-') && name.ends_with(|c: char| c.is_ascii_digit());
    is_numbered && name.split('-').all(is_plain) && name.parse::<jiff::civil::Date>().is_err()
}

/// Tells a host from a tag, and from the file name that grep puts in the same place.
fn is_a_host(word: &&str) -> bool {
    let stem = word.split(['.', '-']).next().unwrap_or(word);
    let is_a_file = ["syslog", "messages", "dmesg"].contains(&stem)
        || word.split(['.', '-']).skip(1).any(|part| part == "log")
        || word.ends_with(".txt");
    !is_a_file && !KERNEL_TAGS.contains(word) && !word.contains(['/', '=', '"'])
}
