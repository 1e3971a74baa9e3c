//! Whatever was switched off: by a pause, by dry-run mode, or check by check.

use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::test::{Fix, Test, Topic};
use crate::model::{Mode, Pause, Policy};

pub fn judge(
    policy: &Policy,
    pause: Option<Pause>,
    now: Timestamp,
    zone: &TimeZone,
    config: &Path,
) -> Vec<Test> {
    // A pause that has run out stays in the state until the next hook.
    let mode = match (pause.filter(|pause| pause.until > now), policy.mode) {
        (Some(Pause { until, .. }), _) => Test::fail(
            Topic::Mode,
            format!(
                "paused until {}, so faults drain nothing",
                zone.to_datetime(until).strftime("%F %T")
            ),
            Fix::run("gpuvet pause --end"),
        ),
        (None, Mode::DryRun) => Test::warn(
            Topic::Mode,
            "dry-run: faults are logged, and drain nothing",
            Fix::put(config.display(), r#"mode = "enforce""#),
        ),
        (None, Mode::Enforce) => Test::ok(Topic::Mode, "enforce, and not paused"),
    };
    let checks = (!policy.disabled.is_empty()).then(|| {
        Test::warn(
            Topic::Checks,
            format!("disabled: {}", policy.disabled.iter().join(", ")),
            Fix::in_section(config, "checks", "disable = []"),
        )
    });
    [mode].into_iter().chain(checks).collect()
}

#[cfg(test)]
mod tests {
    use super::super::test::Status;
    use super::*;
    use crate::model::config::Config;

    #[test]
    fn a_pause_counts_only_until_it_runs_out() {
        let second = |second| Timestamp::from_second(second).unwrap();
        let pause = Pause {
            until: second(60),
            until_running: Default::default(),
        };
        let policy = Config::default().policy();
        let (zone, file) = (TimeZone::UTC, Path::new("x"));
        let status = |now| judge(&policy, Some(pause), second(now), &zone, file)[0].status;
        assert_eq!((status(59), status(60)), (Status::Fail, Status::Ok));
    }
}
