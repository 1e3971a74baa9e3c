//! Time limits on `CLOCK_BOOTTIME`, which cannot be set and means the same in every process.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::model::Uptime;

pub fn boot_clock() -> Uptime {
    Duration::try_from(clock_gettime(ClockId::Boottime))
        .unwrap_or_default()
        .into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Uptime);

impl From<Uptime> for Deadline {
    fn from(on_the_boot_clock: Uptime) -> Self {
        Self(on_the_boot_clock)
    }
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self(boot_clock().plus(limit))
    }

    pub fn remaining(self) -> Duration {
        self.0.since(boot_clock())
    }

    pub fn has_passed(self) -> bool {
        self.remaining().is_zero()
    }

    /// Sleeps, unless that would run past the deadline.
    pub fn sleep_if_time_left(self, pause: Duration) -> bool {
        let has_time = self.remaining() > pause;
        if has_time {
            std::thread::sleep(pause);
        }
        has_time
    }
}
