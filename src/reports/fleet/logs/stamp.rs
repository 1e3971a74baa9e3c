//! Finds the wall-clock time in a log line, and supplies the year and zone that it leaves out.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

use super::months::month_number;
use crate::reports::fleet::pattern;

pub const HALF_A_YEAR: SignedDuration = SignedDuration::from_hours(182 * 24);

/// The start of 2005. A clock that shows less, mostly 1970 or 2000, has not been set yet.
const EARLIEST: Timestamp = Timestamp::constant(1_104_537_600, 0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    Exact(Timestamp),
    Written {
        year: Option<i16>,
        month: i8,
        day: i8,
        time: Time,
        offset: Option<Offset>,
    },
    /// A date that can be read in two ways, or in none.
    Unclear,
}

type Read = fn(&Captures) -> Option<Stamp>;

/// `dmesg -H`.
static MINUTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\[ ?(?<month>[^ \t:>\[\]]+?) ?(?<day>[0-9]{1,2}) (?<time>[0-9]{2}:[0-9]{2})\]")
});

/// Each style of date, and how to read it.
static STYLES: LazyLock<[(Regex, Read); 8]> = LazyLock::new(|| {
    let time = "(?<time>[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?)";
    let zone = "(?: ?(?<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?))?";
    let name = r"[^ \t:>\[\]]";
    let day = "(?<day>[0-9]{1,2})";
    let year = "(?<year>[0-9]{4})";
    let style = |style: String, read: Read| (pattern(&style), read);
    [
        // RFC 3339, dmesg --time-format=iso, journalctl -o short-iso and short-full.
        style(
            format!("{year}[-/](?<month>[0-9]{{2}})[-/]{day}[Tt ]{time}{zone}"),
            written,
        ),
        // dmesg -T, whose translations put the parts in different orders.
        style(
            format!(r"\[(?<before>[^\[\]:]+ ){time}(?<after>[^\[\]:<]*)(?:<[ 0-9.]*>)?\]"),
            in_any_order,
        ),
        style(
            format!(r"{day}\.(?<month>[0-9]{{1,2}})\.{year} {time}"),
            written,
        ),
        // What log viewers export.
        style(
            format!("{day}[ -](?<month>[A-Za-z]{{3,9}})[ -]{year},? {time}{zone}"),
            written,
        ),
        style(
            format!("(?<month>{name}+) +{day},? {year},? (?:@ )?{time}{zone}"),
            written,
        ),
        // Traditional syslog, and journalctl. Some loggers put a year before or after it.
        style(
            format!(
                r"(?:^{year} )?(?<month>{name}+) +{day} {time}(?: (?<late_year>20[0-9]{{2}}) )?"
            ),
            written,
        ),
        (MINUTE.clone(), written),
        // journalctl -o short-unix; and 01/02/2025, which is never guessed at.
        style(
            format!(r"^(?<unix>[0-9]{{10}})\.(?<micros>[0-9]{{6}})|[0-9/]{{6,10}} {time}"),
            unix,
        ),
    ]
});

fn written(parts: &Captures) -> Option<Stamp> {
    let optional = |name| parts.name(name).map(|part| part.as_str());
    let year = optional("year").or(optional("late_year"));
    Some(Stamp::Written {
        year: year.and_then(|year| year.parse().ok()),
        month: month_number(&parts["month"])?,
        day: parts["day"].parse().ok()?,
        time: parts["time"].parse().ok()?,
        offset: optional("zone").and_then(offset),
    })
}

/// `Fri Mar 14 10:20:30 2025`, or `ven. 14 mars 2025, 10:20:30`. A zone's name is passed over.
fn in_any_order(parts: &Captures) -> Option<Stamp> {
    let (before, after) = (&parts["before"], &parts["after"]);
    let words = before.split(' ').chain(after.split(' '));
    let words = words.map(|word| word.trim_end_matches([',', '.']));
    let numbers = || words.clone().filter_map(|word| word.parse::<i16>().ok());
    // The weekday comes first, and Tuesday can be spelt like March.
    let names = words.clone().filter(|word| word.parse::<i16>().is_err());
    let has_twelve_hours = words.clone().any(|word| matches!(word, "AM" | "PM"));
    let mut months = names.skip(usize::from(before.split_whitespace().count() > 2));
    Some(Stamp::Written {
        year: numbers().find(|number| *number >= 1970),
        month: months
            .find_map(month_number)
            .filter(|_| !has_twelve_hours)?,
        day: numbers().find_map(|number| number.try_into().ok())?,
        time: parts["time"].parse().ok()?,
        offset: None,
    })
}

fn offset(zone: &str) -> Option<Offset> {
    if !zone.starts_with(['+', '-']) {
        return Some(Offset::UTC);
    }
    let hhmm: i32 = format!("{:0<5}", zone.replace(':', "")).parse().ok()?;
    Offset::from_seconds(hhmm / 100 * 3600 + hhmm % 100 * 60).ok()
}

fn unix(parts: &Captures) -> Option<Stamp> {
    let micros = [parts.name("unix")?.as_str(), &parts["micros"]].concat();
    let exact = Timestamp::from_microsecond(micros.parse().ok()?).ok()?;
    Some(Stamp::Exact(exact))
}

impl Stamp {
    /// The date in `text`, and where it stands.
    pub fn find(text: &str) -> Option<(Self, Range<usize>)> {
        let in_any_style = || {
            STYLES.iter().find_map(|(style, read)| {
                let parts = style.captures(text)?;
                Some((read(&parts).unwrap_or(Self::Unclear), parts.get(0)?.range()))
            })
        };
        Self::opening_rfc_3339(text).or_else(in_any_style)
    }

    /// The commonest style, which is read much faster with no pattern.
    fn opening_rfc_3339(text: &str) -> Option<(Self, Range<usize>)> {
        let (word, _) = text.split_once(' ').filter(|_| text.starts_with('2'))?;
        let pieces = Pieces::parse(word).ok()?;
        let stamp = Self::Written {
            year: Some(pieces.date().year()),
            month: pieces.date().month(),
            day: pieces.date().day(),
            time: pieces.time()?,
            offset: Some(pieces.to_numeric_offset()?),
        };
        Some((stamp, 0..word.len()))
    }

    /// A record's time: a date, or a count since 1970 of seconds or of any part of one.
    pub fn of_a_field(text: &str) -> Self {
        const DIGITS_OF_MICROSECONDS: usize = 16;
        let digits = text.replacen('.', "", 1);
        if digits.len() >= 10 && digits.starts_with('1') && digits.parse::<u128>().is_ok() {
            let micros = format!("{digits:0<0$.0$}", DIGITS_OF_MICROSECONDS).parse();
            let time = micros
                .ok()
                .and_then(|at| Timestamp::from_microsecond(at).ok());
            return time.map_or(Self::Unclear, Self::Exact);
        }
        Self::find(text).map_or(Self::Unclear, |(stamp, _)| stamp)
    }

    pub fn of_a_minute(text: &str) -> Option<Self> {
        written(&MINUTE.captures(text)?)
    }

    /// The stamp of the whole second, and the nanoseconds after it.
    pub fn split_at_the_second(mut self) -> (Self, i32) {
        let mut nanoseconds = 0;
        match &mut self {
            Self::Exact(exact) => {
                nanoseconds = exact.subsec_nanosecond();
                *exact -= SignedDuration::from_nanos(nanoseconds.into());
            }
            Self::Written { time, .. } => {
                nanoseconds = time.subsec_nanosecond();
                *time = Time::constant(time.hour(), time.minute(), time.second(), 0);
            }
            Self::Unclear => {}
        }
        (self, nanoseconds)
    }

    pub fn lacks_a_year(self) -> bool {
        matches!(self, Self::Written { year: None, .. })
    }

    pub fn lacks_a_zone(self) -> bool {
        matches!(self, Self::Written { offset: None, .. })
    }

    /// With no year to give it away, an unset clock shows the first minutes of January.
    pub fn may_be_of_an_unset_clock(self) -> bool {
        let Self::Written {
            month, day, time, ..
        } = self
        else {
            return false;
        };
        self.lacks_a_year() && (month, day, time.hour()) == (1, 1, 0) && time.minute() < 10
    }
}

/// What is assumed where a stamp is silent.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: TimeZone,
    /// A date with no year is the last such date before this.
    pub horizon: Timestamp,
}

impl Calendar {
    pub fn resolve(&self, stamp: Stamp) -> Option<Timestamp> {
        self.as_written(stamp).filter(|time| *time >= EARLIEST)
    }

    fn as_written(&self, stamp: Stamp) -> Option<Timestamp> {
        match stamp {
            Stamp::Exact(exact) => Some(exact),
            Stamp::Unclear => None,
            Stamp::Written {
                year,
                month,
                day,
                time,
                offset,
            } => {
                let in_year = |year| {
                    let civil = Date::new(year, month, day).ok()?.to_datetime(time);
                    let zone = offset.map_or_else(|| self.zone.clone(), TimeZone::fixed);
                    zone.to_timestamp(civil).ok()
                };
                if let Some(year) = year {
                    return in_year(year);
                }
                // 29 February may be four years back.
                let latest = self.zone.to_datetime(self.horizon).year();
                let mut candidates = (latest - 4..=latest).rev().filter_map(in_year);
                candidates.find(|candidate| *candidate <= self.horizon)
            }
        }
    }

    /// A bug report mixes styles, so its fuller stamps tell the year and zone of the others.
    pub fn learn(&mut self, stamp: Stamp, time: Timestamp) {
        let Stamp::Written { year, offset, .. } = stamp else {
            return;
        };
        if year.is_some() {
            self.horizon = time.checked_add(HALF_A_YEAR).unwrap_or(time);
        }
        if let Some(offset) = offset.filter(|offset| *offset != self.zone.to_offset(time)) {
            self.zone = TimeZone::fixed(offset);
        }
    }
}
