//! What must hold for any input. The targets in `fuzz/` call these, and the tests replay their finds.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Span;
use super::accounting::{Dates, JOB_COLUMNS, Jobs, TableReader};
use super::logs::{Settings, read_alone};
use super::study::{Evidence, Hardware, Method, study};
use crate::model::{ClassOverrides, Hostlist};

const WINDOW: Duration = Duration::from_secs(5);

/// Gives the jobs of a table something to meet.
const ONE_ERROR: &[u8] = b"2025-03-14T10:00:00Z n1 kernel: NVRM: Xid (PCI:0000:01:00): 79, lost\n";

pub fn log(bytes: &[u8]) {
    let (evidence, span) = read_log(bytes);
    for incident in &evidence.incidents {
        assert!(!incident.root().runs.is_empty());
    }
    check_study(&evidence, span);
}

pub fn sacct(bytes: &[u8]) {
    let mut jobs = Jobs::default();
    let mut table = TableReader::new(&JOB_COLUMNS, Dates::new(TimeZone::UTC), |cells, dates| {
        jobs.add(cells, dates)
    });
    if let Err(refusal) = table.feed(bytes).and_then(|()| table.finish()) {
        return assert!(!refusal.to_string().contains(char::is_control));
    }
    jobs.sort_and_drop_repeats();

    let (mut evidence, mut span) = read_log(ONE_ERROR);
    jobs.runs.iter().for_each(|job| span.cover(job.start));
    evidence.jobs = Some(jobs);
    check_study(&evidence, span);
}

pub fn hostlist(text: &str) {
    let Ok(list) = text.parse::<Hostlist>() else {
        return;
    };
    let names = list.expand();
    for name in [names.first(), names.last()].into_iter().flatten() {
        assert!(list.contains(name), "{name}");
    }
}

fn read_log(bytes: &[u8]) -> (Evidence, Span) {
    let settings = Settings {
        zone: TimeZone::UTC,
        overrides: ClassOverrides::new(),
        longest_pause: WINDOW,
    };
    let horizon: Timestamp = "2026-01-01T00:00:00Z".parse().expect("a time");
    let (incidents, entries, span) = read_alone(bytes, horizon, &settings);
    let evidence = Evidence {
        incidents,
        entries,
        ..Evidence::default()
    };
    (evidence, span)
}

fn check_study(evidence: &Evidence, span: Span) {
    let Some(period) = span.period() else { return };
    let method = Method {
        period,
        merge_window: WINDOW,
        failure_window: WINDOW,
        stop_grace: WINDOW,
        hardware: Hardware::default(),
    };
    let study = study(evidence, &method);
    assert_eq!(study.timeline.faults.iter().sum::<usize>(), study.faults);
    if let Some(jobs) = study.jobs {
        assert!(jobs.failed <= jobs.hit && jobs.hit <= jobs.total);
        assert!(jobs.stoppable <= jobs.hung && jobs.hung <= jobs.killed);
        assert!(jobs.gpu_hours >= 0.0 && jobs.gpu_hours.is_finite());
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn every_seed_and_every_find_passes() {
        let as_hostlist = |bytes: &[u8]| hostlist(str::from_utf8(bytes).unwrap());
        let targets = [
            ("log", log as fn(&[u8])),
            ("sacct", sacct),
            ("hostlist", as_hostlist),
        ];
        for (target, check) in targets {
            let seeds = format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"));
            for seed in fs::read_dir(seeds).unwrap() {
                check(&fs::read(seed.unwrap().path()).unwrap());
            }
        }
    }
}
