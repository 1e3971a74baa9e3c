//! Dates as Slurm prints them, and as spreadsheets and people rewrite them.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::BadRow;

/// Every spelling whose meaning is certain.
const PLAIN: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d %Y",
    "%B %d %Y",
    "%a %b %d %Y",
    "%d %B %Y",
];

/// The spellings with the month first, with the day first, and with a short year first.
const ORDERS: [&[&str]; 3] = [
    &["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"],
    &["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%y"],
    &["%y/%m/%d", "%y-%m-%d", "%y.%m.%d"],
];

/// A year of two digits is taken to be no more than this many back, which rules out most misreadings.
const OLDEST_SHORT_YEAR: i16 = 10;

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
    this_year: i16,
    /// The orders that no date so far has ruled out, as 13/01/2025 does all but one.
    orders: Vec<&'static [&'static str]>,
    /// The spelling of the last date that was not ISO 8601. Trying them all on each row is slow.
    usual: Option<String>,
}

impl Dates {
    pub fn new(zone: TimeZone) -> Self {
        Self {
            this_year: zone.to_datetime(Timestamp::now()).year(),
            zone,
            orders: ORDERS.into(),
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
        let as_usual = || self.in_format(text, self.usual.as_ref()?);
        let civil = match text.parse().ok().or_else(as_usual) {
            Some(civil) => civil,
            None => self.read_in_any_spelling(text)?.ok_or_else(not_a_date)?,
        };
        self.zone.to_timestamp(civil).map_err(|_| not_a_date())
    }

    fn read_in_any_spelling(&mut self, text: &str) -> Result<Option<DateTime>, BadRow> {
        let plain = self.spelt(text, &PLAIN);
        if let Some((civil, format)) = plain.or_else(|| self.spelt(text, &[YEAR_LAST])) {
            self.usual = Some(format);
            return Ok(Some(civil));
        }
        let read_in = |order: &&'static [&str]| Some((*order, self.spelt(text, order)?));
        let (orders, readings): (Vec<_>, Vec<_>) = self.orders.iter().filter_map(read_in).unzip();
        let Some((civil, format)) = readings.first() else {
            return Ok(None);
        };
        self.usual = (orders.len() == 1).then(|| format.clone());
        self.orders = orders;
        if readings.iter().map(|(civil, _)| civil).all_equal() {
            Ok(Some(*civil))
        } else {
            Err(BadRow::AmbiguousDate(text.to_owned()))
        }
    }

    /// The reading by the first format that fits, and that format.
    fn spelt(&self, text: &str, dates: &[&str]) -> Option<(DateTime, String)> {
        let mut formats = dates
            .iter()
            .flat_map(|date| TIMES.map(|time| format!("{date}{time}")));
        formats.find_map(|format| Some((self.in_format(text, &format)?, format)))
    }

    fn in_format(&self, text: &str, format: &str) -> Option<DateTime> {
        // Locales differ in their commas, and some use a no-break space.
        let text = text.replace([',', '\u{a0}', '\u{202f}'], " ");
        let civil = DateTime::strptime(format, text).ok()?;
        let years = if format.contains("%y") {
            self.this_year - OLDEST_SHORT_YEAR..=self.this_year + 1
        } else {
            // %Y would take the 25 of 1/2/25 for the first century.
            1970..=i16::MAX
        };
        years.contains(&civil.year()).then_some(civil)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_2026() -> Dates {
        Dates {
            this_year: 2026,
            ..Dates::new(TimeZone::UTC)
        }
    }

    #[test]
    fn a_short_year_may_come_first_or_last() {
        for separator in ["/", "-", "."] {
            let [unclear, clear] = ["25/12/24", "26/12/02"].map(|it| it.replace('/', separator));
            let mut dates = in_2026();
            assert!(matches!(
                dates.read(&unclear),
                Err(BadRow::AmbiguousDate(_))
            ));
            assert_eq!(
                dates.read(&clear).unwrap().to_string(),
                "2026-12-02T00:00:00Z"
            );
            assert_eq!(
                dates.read(&unclear).unwrap().to_string(),
                "2025-12-24T00:00:00Z"
            );
        }
    }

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
            let read = in_2026().read(text).unwrap();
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
