//! Reads whatever a logger put before a message: time, host and tag, in any of their arrangements.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Micros;
use super::stamp::Stamp;
use crate::checks::xid::KmsgRecord;
use crate::reports::fleet::pattern;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prefix {
    pub stamp: Option<Stamp>,
    pub uptime: Option<Micros>,
    /// One name, or a list such as `gpu[017-018]` where clush found their lines alike.
    pub host: Option<String>,
    /// The file that grep or tail took the line from.
    pub file: Option<String>,
    /// The line takes its time from the one before: it is indented, or stamped `[ +0.000012]`.
    pub follows_on: bool,
}

/// `[ 12.345678]`, perhaps with dmesg's `<delta>`.
static UPTIME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\[ *([0-9]{1,10})[.,]([0-9]{6})(?: <[ 0-9.]*>)?\]"));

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
    LazyLock::new(|| pattern(r#"\[[!-~]+( [!-~]+="[^"]*")+\]"#));

const FACILITIES_AND_LEVELS: [&str; 13] = [
    "kern", "user", "daemon", "emerg", "alert", "crit", "err", "error", "warn", "warning",
    "notice", "info", "debug",
];

/// Room for a weekday, a zone's name or a collector's label, but not for a sentence.
const MOST_STRAY_WORDS: usize = 3;

/// Why the text before a message is not its prefix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoPrefix {
    /// It is the start of another message that goes on to quote the driver: a shell command in sudo's
    /// log, or a file name in a crash report.
    Quote,
    /// The message is a field of some record, whose host and time could be anywhere.
    Fields,
}

impl Prefix {
    pub fn parse(text: &str) -> Result<Self, NoPrefix> {
        match KmsgRecord::parse(text) {
            Some(record) if record.text.is_empty() => Ok(Self {
                uptime: record.stamp.try_into().ok().map(Micros),
                ..Self::default()
            }),
            Some(_) => Err(NoPrefix::Quote),
            None if is_in_a_field(text) => Err(NoPrefix::Fields),
            None => Self::of_words(text).ok_or(NoPrefix::Quote),
        }
    }

    /// Takes note of the name that a tool put before or above the line. The line's own goes first.
    pub fn label(&mut self, name: &str) {
        if !is_a_host(&name) {
            self.file.get_or_insert_with(|| name.to_owned());
        } else if self.host.as_deref().is_none_or(|own| own == "localhost") {
            self.host = Some(name.to_owned());
        }
    }

    /// For a collector's message. If that is a whole line of syslog, the record tells only who sent it on.
    pub fn inside(self, record: &Self) -> Self {
        Self {
            host: self.stamp.and(self.host).or(record.host.clone()),
            stamp: self.stamp.or(record.stamp),
            follows_on: false,
            ..self
        }
    }

    fn of_words(text: &str) -> Option<Self> {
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
        let mut prefix = Self {
            stamp,
            uptime,
            host: named.copied().filter(is_a_host).map(str::to_owned),
            file: None,
            follows_on: stamp.is_none()
                && uptime.is_none()
                && (text.contains('+') || text.ends_with("  ")),
        };
        // pdsh, clush and talosctl put `host:` first, and grep puts `file:` or `file:line:`.
        let label = before.iter().find_map(|word| word.strip_suffix(':'));
        if let Some(label) = label.filter(|label| *label != "kernel") {
            prefix.label(without_a_line_number(label));
        }
        Some(prefix)
    }
}

/// `…,"`, `MESSAGE=` or `"line": "`, and no program's tag before it.
fn is_in_a_field(text: &str) -> bool {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^\[?\{|": ?"|[,;|=]"?(?:\[[^\]]*\] )?$"#));
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#" [^ "]+: "#));
    let field = FIELD.find(text);
    field.is_some_and(|field| !TAG.is_match(&text[..field.start()]))
}

fn without_a_line_number(label: &str) -> &str {
    match label.split_once(':') {
        Some((file, line)) if line.parse::<u64>().is_ok() => file,
        _ => label,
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
pub fn is_a_host(word: &&str) -> bool {
    let is_a_file = is_a_logs_name(word) || word.ends_with(".txt") || word.ends_with(".out");
    !is_a_file && !KERNEL_TAGS.contains(word) && !word.contains(['/', '=', '"', ' '])
}

pub fn is_a_logs_name(name: &str) -> bool {
    let mut parts = name.split(['.', '-']);
    matches!(parts.next(), Some("syslog" | "messages" | "dmesg")) || parts.any(|part| part == "log")
}
