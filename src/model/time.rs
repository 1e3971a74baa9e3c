//! Clocks that cannot jump. Wall-clock time is only ever shown, never decided on.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

use super::BootId;

/// Microseconds since this boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Uptime(pub u64);

impl Uptime {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub fn plus(self, more: Duration) -> Self {
        self.since_boot().saturating_add(more).into()
    }

    pub fn since_boot(self) -> Duration {
        Duration::from_micros(self.0)
    }
}

impl From<Duration> for Uptime {
    fn from(since_boot: Duration) -> Self {
        Self(since_boot.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

/// Seconds that the node has been running, summed over its boots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunningTime(pub u64);

impl RunningTime {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0))
    }

    pub fn plus(self, more: Duration) -> Self {
        Self(self.0.saturating_add(more.as_secs()))
    }
}

/// One moment on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub boot: BootId,
    pub uptime: Uptime,
    pub wall: Timestamp,
}

impl Moment {
    /// What the wall clock showed at another time in the same boot.
    pub fn wall_at(&self, uptime: Uptime) -> Timestamp {
        let shifted = if uptime <= self.uptime {
            self.wall.checked_sub(self.uptime.since(uptime))
        } else {
            self.wall.checked_add(uptime.since(self.uptime))
        };
        shifted.unwrap_or(self.wall)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a duration such as 30s, 5m, 2h or 1d")]
pub struct BadDuration(String);

pub fn parse_duration(text: &str) -> Result<Duration, BadDuration> {
    let duration = || -> Result<Duration, jiff::Error> {
        let span: Span = text.trim().to_lowercase().parse()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours())?
            .try_into()
    };
    duration().map_err(|_| BadDuration(text.to_owned()))
}

/// "30s", "2h 5m".
pub fn show_duration(duration: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, seconds) in [("30s", 30), ("5 min", 300), ("2H", 7200), ("1d", 86_400)] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_secs(seconds));
        }
        for text in ["30", "-5s", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
