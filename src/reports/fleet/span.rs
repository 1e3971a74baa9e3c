//! The stretch of time that some input covers.

use std::ops::Range;

use jiff::Timestamp;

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

    /// In whole seconds, as accounting keeps them. A period excludes its end.
    pub fn period(self) -> Option<Range<Timestamp>> {
        let (first, last) = self.0?;
        let second = |second| Timestamp::from_second(second).ok();
        Some(second(first.as_second())?..second(last.as_second() + 1)?)
    }
}
