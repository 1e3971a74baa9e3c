//! The stretch of time that some input covers.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

/// The earliest and the latest time seen, if any.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span(Option<(Timestamp, Timestamp)>);

impl Span {
    pub fn cover(&mut self, time: Timestamp) {
        let (first, last) = self.0.unwrap_or((time, time));
        self.0 = Some((first.min(time), last.max(time)));
    }

    pub fn join(&mut self, other: Self) {
        if let Some((first, last)) = other.0 {
            self.cover(first);
            self.cover(last);
        }
    }

    /// A period excludes its end, so this one ends a second after the latest time.
    pub fn period(self) -> Option<Range<Timestamp>> {
        let (first, last) = self.0?;
        Some(first..last.checked_add(SignedDuration::from_secs(1)).ok()?)
    }
}
