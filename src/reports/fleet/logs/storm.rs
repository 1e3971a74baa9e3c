//! Knows a line again when only its time has changed. A storm has millions of those, and parsing
//! each of them takes far longer than finding it.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::civil::Time;
use memchr::memchr_iter;

use super::Micros;
use super::messages::Repeat;
use super::prefix::Prefix;
use super::stamp::Stamp;

/// These two bound the memory, however varied a storm's lines are.
const MOST_LINES: usize = 4096;
const LONGEST_LINE: usize = 1024;

#[derive(Default)]
pub struct Storm {
    /// By the line, with zeros for the digits of its clocks.
    known: HashMap<Box<[u8]>, (Prefix, Repeat)>,
    timeless: Vec<u8>,
}

/// What a line's clocks show, as far as that can be seen without parsing it.
#[derive(Clone, Copy)]
struct Clocks {
    time: Option<Time>,
    uptime: Option<Micros>,
}

impl Storm {
    /// For a line that was parsed in full. Its clocks stand before `message_at`.
    pub fn remember(&mut self, line: &[u8], message_at: usize, prefix: &Prefix, repeat: Repeat) {
        let clocks = self.take_clocks(line, message_at);
        // Only if the glance at its clocks agrees with the parser.
        if clocks.and_then(|clocks| clocks.set(prefix)).as_ref() != Some(prefix) {
            return;
        }
        if self.known.len() == MOST_LINES {
            self.known.clear();
        }
        let line = self.timeless.as_slice().into();
        self.known.insert(line, (prefix.clone(), repeat));
    }

    /// The line's own prefix, and what it repeats.
    pub fn recognise(&mut self, line: &[u8], message_at: usize) -> Option<(Prefix, &Repeat)> {
        if self.known.is_empty() {
            return None;
        }
        let clocks = self.take_clocks(line, message_at)?;
        let (prefix, repeat) = self.known.get(self.timeless.as_slice())?;
        Some((clocks.set(prefix)?, repeat))
    }

    /// Leaves the rest of the line in `timeless`. `None` if it has two clocks of one kind.
    fn take_clocks(&mut self, line: &[u8], message_at: usize) -> Option<Clocks> {
        if line.len() > LONGEST_LINE {
            return None;
        }
        self.timeless.clear();
        self.timeless.extend_from_slice(line);
        let (prefix, timeless) = (&line[..message_at], &mut self.timeless[..message_at]);

        let times = memchr_iter(b':', prefix).filter_map(|colon| time_around(prefix, colon));
        let time = times.at_most_one().ok()?;
        let uptimes = memchr_iter(b']', prefix).filter_map(|end| uptime_before(prefix, end));
        let uptime = uptimes.at_most_one().ok()?;
        Some(Clocks {
            time: time.map(|found| found.blank(timeless)),
            uptime: uptime.map(|found| found.blank(timeless)),
        })
    }
}

impl Clocks {
    fn set(self, prefix: &Prefix) -> Option<Prefix> {
        let mut prefix = prefix.clone();
        if let Some(now) = self.time {
            let Some(Stamp::Written { time, .. }) = &mut prefix.stamp else {
                return None;
            };
            *time = now;
        }
        prefix.uptime = self.uptime.or(prefix.uptime);
        Some(prefix)
    }
}

struct Found<T> {
    value: T,
    start: usize,
    end: usize,
}

impl<T> Found<T> {
    fn blank(self, line: &mut [u8]) -> T {
        line[self.start..self.end].fill(0);
        self.value
    }
}

/// `10:20:30` or `10:20:30.123456`, if `colon` is its first.
fn time_around(text: &[u8], colon: usize) -> Option<Found<Time>> {
    const DIGITS_OF_NANOSECONDS: usize = 9;
    let start = colon.checked_sub(3)?;
    let [b' ' | b'T', h, hh, b':', m, mm, b':', s, ss, rest @ ..] = &text[start..] else {
        return None;
    };
    let fraction = match rest {
        [b'.' | b',', digits @ ..] => {
            &digits[..digits.iter().take_while(|it| it.is_ascii_digit()).count()]
        }
        _ => &[],
    };
    let missing_digits = DIGITS_OF_NANOSECONDS.checked_sub(fraction.len())?;
    let nanoseconds = number(fraction)? * 10_i64.pow(missing_digits as u32);
    let part = |tens: &u8, ones: &u8| number(&[*tens, *ones]).map(|part| part as i8);
    let (hour, minute, second) = (part(h, hh)?, part(m, mm)?, part(s, ss)?);
    let point = usize::from(!fraction.is_empty());
    Some(Found {
        value: Time::new(hour, minute, second, nanoseconds as i32).ok()?,
        start: start + 1,
        end: text.len() - rest.len() + point + fraction.len(),
    })
}

/// The number in `[  12.345678]`, whose closing bracket is at `end`.
fn uptime_before(text: &[u8], end: usize) -> Option<Found<Micros>> {
    const MOST_DIGITS: usize = 10;
    let point = end.checked_sub(7).filter(|point| text[*point] == b'.')?;
    let opening = text[..point].iter().rposition(|it| !it.is_ascii_digit())?;
    let seconds = &text[opening + 1..point];
    if !(1..=MOST_DIGITS).contains(&seconds.len()) {
        return None;
    }
    Some(Found {
        value: Micros(number(seconds)? * 1_000_000 + number(&text[point + 1..end])?),
        start: opening + 1,
        end,
    })
}

fn number(digits: &[u8]) -> Option<i64> {
    let mut number = 0;
    for digit in digits {
        number = number * 10 + i64::from(char::from(*digit).to_digit(10)?);
    }
    Some(number)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;
    use jiff::tz::TimeZone;
    use proptest::prelude::*;

    use crate::model::ClassOverrides;
    use crate::reports::fleet::logs::{LogReader, Settings};
    use crate::testing::seeded;

    const STYLES: [&str; 7] = [
        "2025-03-01TTIME.MICROS+01:00 HOST kernel: ",
        "Mar  1 TIME HOST kernel: [ UPTIME.MICROS] ",
        "[ UPTIME.MICROS] ",
        "HOST: [Sat Mar  1 TIME 2025] ",
        "2025-03-01TTIME,MICROS+00:00 ",
        "    ",
        "",
    ];
    const MESSAGES: [&str; 7] = [
        "NVRM: Xid (PCI:0000:18:00): 43, pid=PID, name=train, Ch 00000001",
        "NVRM: Xid (PCI:0000:18:00): 43, pid=PID, name=train, Ch 00000002",
        "NVRM: Xid (PCI:0000:18:00): 43, pid=PID, name=train, Ch 00000002",
        "NVRM: Xid (PCI:0000:4c:00): 79, pid=PID, name=train, lost",
        "NVRM: The NVIDIA GPU 0000:4c:00.0",
        "NVRM: fallen off the bus",
        "Linux version 6.1",
    ];

    /// A line's style, host and message, and the milliseconds since the line before.
    type Line = (usize, u8, usize, i64);

    fn read(lines: &[Line], pid: impl Fn(usize) -> usize) -> String {
        let (mut log, mut millis) = (String::new(), 1_000_000);
        for (place, (style, host, message, pause)) in lines.iter().enumerate() {
            millis += pause;
            let time = Timestamp::from_millisecond(millis).unwrap();
            log += &format!("{}{}\n", STYLES[*style], MESSAGES[*message])
                .replace("UPTIME", &time.as_second().to_string())
                .replace("TIME", &time.strftime("%T").to_string())
                .replace("MICROS", &format!("{:06}", time.subsec_microsecond()))
                .replace("HOST", &format!("n{host}"))
                .replace("PID", &pid(place).to_string());
        }
        let settings = Settings {
            zone: TimeZone::UTC,
            overrides: ClassOverrides::new(),
            longest_pause: Duration::from_secs(5),
        };
        let horizon = "2026-01-01T00:00:00Z".parse().unwrap();
        let mut reader = LogReader::new("log", 0, horizon, &settings);
        reader.feed(log.as_bytes());
        let file = reader.finish();
        format!("{:?}", (file.bursts, file.span, file.tally))
    }

    fn storm() -> impl Strategy<Value = Vec<Line>> {
        (0..STYLES.len()).prop_flat_map(|usual| {
            let style = prop_oneof![9 => Just(usual), 1 => 0..STYLES.len()];
            let message = prop_oneof![4 => 0..3_usize, 1 => 0..MESSAGES.len()];
            let pause = prop_oneof![2 => Just(0), 8 => 0..700_i64, 1 => -3000..9000_i64];
            prop::collection::vec((style, 1..3_u8, message, pause), 1..60)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, ..seeded() })]

        /// A pid means nothing, but no line is known again if each has its own.
        #[test]
        fn a_line_that_is_known_again_counts_as_if_it_were_parsed(lines in storm()) {
            prop_assert_eq!(read(&lines, |_| 7), read(&lines, |place| place));
        }
    }
}
