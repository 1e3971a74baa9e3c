//! Dates as Slurm prints them, and as spreadsheets and people rewrite them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::BadRow;

/// Every spelling whose meaning is certain.
const PLAIN: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d %Y",
    "%B %d %Y",
    "%a %b %d %Y",
    "%d %B %Y",
];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"];
const TIMES: [&str; 7] = [
    " %H:%M:%S",
    "T%H:%M:%S",
    "-%H:%M:%S",
    " %H:%M",
    " %I:%M:%S %p",
    " %I:%M %p",
    "",
];

/// What `date` prints, less its zone.
const YEAR_LAST: &str = "%a %b %d %H:%M:%S %Y";

/// Reads the dates of one file.
#[derive(Clone, Debug)]
pub struct Dates {
    zone: TimeZone,
    /// The order of day and month, once a date such as 13/01/2025 has shown it.
    order: Option<&'static [&'static str]>,
    /// The spelling of the last date that was not ISO 8601. Trying them all on each row is slow.
    usual: Option<String>,
}

impl Dates {
    pub fn new(zone: TimeZone) -> Self {
        Self {
            zone,
            order: None,
            usual: None,
        }
    }

    /// `None` for Slurm's ways of saying "never" and "not yet".
    pub fn read_if_any(&mut self, text: &str) -> Result<Option<Timestamp>, BadRow> {
        let is_absent = ["", "none", "unknown", "n/a", "nat"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word));
        if is_absent {
            Ok(None)
        } else {
            self.read(text).map(Some)
        }
    }

    pub fn read(&mut self, text: &str) -> Result<Timestamp, BadRow> {
        const WITHOUT_A_ZONE: usize = "2025-03-01T10:00:00".len();
        let not_a_date = || BadRow::NotADate(text.to_owned());
        if text.len() > WITHOUT_A_ZONE
            && let Ok(exact) = text.replace(" UTC", "Z").parse()
        {
            return Ok(exact);
        }
        // SLURM_TIME_FORMAT=%s. Fewer digits are more likely a spreadsheet's count of days.
        if let Ok(seconds @ 1_000_000_000..) = text.parse() {
            return Timestamp::from_second(seconds).map_err(|_| not_a_date());
        }
        let as_usual = || in_format(text, self.usual.as_ref()?);
        let civil = match text.parse().ok().or_else(as_usual) {
            Some(civil) => civil,
            None => self.read_in_any_spelling(text)?.ok_or_else(not_a_date)?,
        };
        self.zone.to_timestamp(civil).map_err(|_| not_a_date())
    }

    fn read_in_any_spelling(&mut self, text: &str) -> Result<Option<DateTime>, BadRow> {
        let certain = spelt(text, &PLAIN)
            .or_else(|| spelt(text, &[YEAR_LAST]))
            .or_else(|| spelt(text, self.order?));
        if certain.is_some() || self.order.is_some() {
            let (civil, format) = certain.unzip();
            self.usual = format;
            return Ok(civil);
        }
        let read_as = |order: &[&str]| spelt(text, order).map(|(civil, _)| civil);
        let (civil, order) = match (read_as(&MONTH_FIRST), read_as(&DAY_FIRST)) {
            (one, other) if one == other => return Ok(one),
            (Some(_), Some(_)) => return Err(BadRow::AmbiguousDate(text.to_owned())),
            (None, civil) => (civil, &DAY_FIRST),
            (civil, None) => (civil, &MONTH_FIRST),
        };
        self.order = Some(order);
        Ok(civil)
    }
}

/// The reading by the first format that fits, and that format.
fn spelt(text: &str, dates: &[&str]) -> Option<(DateTime, String)> {
    let mut formats = dates
        .iter()
        .flat_map(|date| TIMES.map(|time| format!("{date}{time}")));
    formats.find_map(|format| Some((in_format(text, &format)?, format)))
}

fn in_format(text: &str, format: &str) -> Option<DateTime> {
    // Locales differ in their commas, and some use a no-break space.
    let text = text.replace([',', '\u{a0}', '\u{202f}'], " ");
    let civil = DateTime::strptime(format, text).ok()?;
    // %Y would take the 25 of 1/2/25 for the first century.
    (civil.year() >= 1970).then_some(civil)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_certain_spelling_is_the_same_moment() {
        for text in [
            "2025-03-14T15:04:00",
            "2025-03-14 15:04",
            "2025-03-14T17:04:00+02:00",
            "2025/03/14 15:04:00",
            "14.03.2025 15:04",
            "3/14/2025 3:04 PM",
            "14/03/25 15:04",
            "Mar 14, 2025 15:04:00",
            "14.03.25, 15:04",
            "14-Mar-25 15:04",
            "3/14/2025, 3:04:00\u{202f}PM",
            "03/14/25-15:04:00",
            "2025/03/14T15:04:00",
            "2025-03-14 15:04:00 UTC",
            "Fri Mar 14 15:04:00 2025",
            "1741964640",
        ] {
            let read = Dates::new(TimeZone::UTC).read(text).unwrap();
            assert_eq!(read.to_string(), "2025-03-14T15:04:00Z", "{text}");
        }
    }

    #[test]
    fn day_and_month_are_told_apart_only_by_evidence() {
        let mut dates = Dates::new(TimeZone::UTC);
        assert!(matches!(
            dates.read("01/02/2025"),
            Err(BadRow::AmbiguousDate(_))
        ));
        dates.read("13/02/2025").unwrap();
        assert_eq!(
            dates.read("01/02/2025").unwrap().to_string(),
            "2025-02-01T00:00:00Z"
        );
        assert!(matches!(dates.read("02/13/2025"), Err(BadRow::NotADate(_))));
    }
}
