//! The main figures beside those of the period before.

use super::figures::moment;
use super::numbers::amount;
use super::table::{Section, Table};
use crate::reports::fleet::study::{Downtime, JobTotals, Previous, Study};

/// Records that miss no more than this share of the period are taken to cover it.
const SLACK: f64 = 0.1;

pub fn section(study: &Study, previous: &Previous) -> Section {
    let now = figures(
        study.faults,
        study.memory.uncorrectable,
        study.jobs.as_ref(),
        study.downtime.as_ref(),
    );
    let before = figures(
        previous.faults,
        previous.uncorrectable,
        previous.jobs.as_ref(),
        previous.downtime.as_ref(),
    );
    let rows = now
        .into_iter()
        .zip(before)
        .filter_map(|((label, now), (_, before))| {
            let (now, before) = now.zip(before)?;
            Some([
                label.into(),
                amount(now),
                amount(before),
                change(now, before),
            ])
        });
    Section {
        title: "Against the previous period",
        explanation: format!(
            "The previous period is {} until {}. Small counts vary widely by chance.",
            moment(previous.since),
            moment(previous.until)
        ),
        table: Table::new(["", ">This period", ">Previous", ">Change"], rows),
    }
}

/// For records that start well into the previous period.
pub fn caveat(previous: &Previous) -> Option<String> {
    let missed = previous.records_begin.duration_since(previous.since);
    let whole = previous.until.duration_since(previous.since);
    (missed.div_duration_f64(whole) > SLACK).then(|| {
        format!(
            "Some of the records start only at {}, so the previous period's figures may be too low.",
            moment(previous.records_begin)
        )
    })
}

fn figures(
    faults: usize,
    uncorrectable: usize,
    jobs: Option<&JobTotals>,
    downtime: Option<&Downtime>,
) -> [(&'static str, Option<f64>); 9] {
    [
        ("Hardware faults", Some(faults as f64)),
        ("Uncorrectable memory errors", Some(uncorrectable as f64)),
        ("Jobs lost to hardware", jobs.map(|it| it.killed as f64)),
        (
            "GPU-hours lost to those jobs",
            jobs.map(|it| it.gpu_hours_killed),
        ),
        ("Jobs that hung", jobs.map(|it| it.hung as f64)),
        ("GPU-hours spent hanging", jobs.map(|it| it.gpu_hours_hung)),
        ("Drains", downtime.map(|it| it.drains as f64)),
        ("Node-hours drained", downtime.map(|it| it.node_hours)),
        (
            "Mean hours to repair",
            downtime.and_then(|it| it.mean_repair_hours),
        ),
    ]
}

fn change(now: f64, before: f64) -> String {
    if now == before {
        "none".into()
    } else if before == 0.0 {
        "new".into()
    } else {
        format!("{:+.0}%", (now / before - 1.0) * 100.0)
    }
}
