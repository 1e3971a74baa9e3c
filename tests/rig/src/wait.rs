//! Waiting on conditions.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a requeued job to restart on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(150);

/// Waits until `condition` holds, or panics with "gave up waiting until `what`".
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    until_some(what, || condition().then_some(()));
}

/// Like [`until`], and returns the value that was waited for.
#[track_caller]
pub fn until_some<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        let waited = start.elapsed();
        assert!(waited < PATIENCE, "gave up waiting until {what}");
        thread::sleep((waited / 4).clamp(Duration::from_millis(10), Duration::from_millis(300)));
    }
}
