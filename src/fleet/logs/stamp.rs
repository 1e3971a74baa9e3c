//! Finds the wall-clock time in a log line, and supplies the year and zone that it leaves out.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

use super::months::month_number;

pub const HALF_A_YEAR: SignedDuration = SignedDuration::from_hours(182 * 24);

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

/// Each style of date, and how to read it.
static STYLES: LazyLock<[(Regex, Read); 6]> = LazyLock::new(|| {
    let time = "(?<time>[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?)";
    let zone = "(?: ?(?<zone>Z|UTC|GMT|[+-][0-9]{2}:?[0-9]{2}))?";
    let name = r"[^ \t:>\[\]]";
    let day = "(?<day>[0-9]{1,2})";
    let year = "(?<year>[0-9]{4})";
    let style = |pattern: String, read: Read| (Regex::new(&pattern).expect("a valid style"), read);
    [
        // RFC 3339, dmesg --time-format=iso, journalctl -o short-iso and short-full.
        style(
            format!("{year}[-/](?<month>[0-9]{{2}})[-/]{day}[T ]{time}{zone}"),
            written,
        ),
        // dmesg -T.
        style(
            format!(r"\[{name}+ +(?<month>{name}+) +{day} {time} {year}(?: <[ 0-9.]*>)?\]"),
            written,
        ),
        style(
            format!(r"{day}\.(?<month>[0-9]{{1,2}})\.{year} {time}"),
            written,
        ),
        // Traditional syslog, and journalctl.
        style(
            format!("(?<month>{name}+) +{day} (?:{year} )?{time}"),
            written,
        ),
        // dmesg -H.
        style(
            format!(r"\[ ?(?<month>{name}+?) ?{day} (?<time>[0-9]{{2}}:[0-9]{{2}})\]"),
            written,
        ),
        // journalctl -o short-unix; and 01/02/2025, which is never guessed at.
        style(
            format!(r"^(?<unix>[0-9]{{10}})\.(?<micros>[0-9]{{6}})|[0-9/]{{6,10}} {time}"),
            unix,
        ),
    ]
});

fn written(parts: &Captures) -> Option<Stamp> {
    let optional = |name| parts.name(name).map(|part| part.as_str());
    Some(Stamp::Written {
        year: optional("year").and_then(|year| year.parse().ok()),
        month: month_number(&parts["month"])?,
        day: parts["day"].parse().ok()?,
        time: parts["time"].parse().ok()?,
        offset: optional("zone").and_then(offset),
    })
}

fn offset(zone: &str) -> Option<Offset> {
    if !zone.starts_with(['+', '-']) {
        return Some(Offset::UTC);
    }
    let hhmm: i32 = zone.replace(':', "").parse().ok()?;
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
        STYLES.iter().find_map(|(style, read)| {
            let parts = style.captures(text)?;
            Some((read(&parts).unwrap_or(Self::Unclear), parts.get(0)?.range()))
        })
    }

    pub fn lacks_a_year(self) -> bool {
        matches!(self, Self::Written { year: None, .. })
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
