//! The comparison with the period before.

use serde_json::json;

use crate::desk::{DRAIN_HEADER, Desk, JOB_HEADER, assert_mentions, fields, job, logged, xid};

const REPORT: &str =
    "report --logs kern.log --jobs jobs --drains drains --since 2025-03-11 --until 2025-03-21";

/// Each day has a fault, which kills a job and drains the node for an hour.
fn desk(log_days: &[u32], table_days: &[u32]) -> Desk {
    let desk = Desk::new();
    let line = |day: &u32| logged(&format!("{day:02}T10:00:00"), "n1", &xid(1, 79));
    desk.write_lines("kern.log", &log_days.iter().map(line).collect::<Vec<_>>());
    let (mut jobs, mut drains) = (vec![JOB_HEADER.to_owned()], vec![DRAIN_HEADER.to_owned()]);
    for &day in table_days {
        let [start, fault, back] = [9, 10, 11].map(|hour| format!("{day:02}T{hour:02}:00:00"));
        jobs.push(job(day, "ann", "FAILED", &start, &fault, "n1"));
        drains.push(format!("n1|2025-03-{fault}|2025-03-{back}|Xid 79"));
    }
    desk.write_lines("jobs", &jobs);
    desk.write_lines("drains", &drains);
    desk
}

#[test]
fn the_period_before_is_counted_the_same_way_and_apart() {
    let days = [1, 5, 12, 14, 16];
    let desk = desk(&days, &days);
    let report = desk.ask(REPORT);
    let previous = &report["previous"];
    assert_eq!(
        fields(
            std::slice::from_ref(previous),
            &["since", "until", "faults"]
        ),
        json!([["2025-03-01T00:00:00Z", "2025-03-11T00:00:00Z", 2]])
    );
    assert_eq!(previous["jobs"]["killed"], 2);
    assert_eq!(previous["downtime"]["drains"], 2);
    assert_eq!(report["jobs"]["killed"], 3);
    let text = desk.run(REPORT).stdout;
    assert_mentions(&text, &["Against the previous period", "+50%"]);
    assert!(!text.contains("too low"), "{text}");
}

#[test]
fn missing_records_never_pass_for_a_quiet_period() {
    assert!(desk(&[12], &[1, 12]).ask(REPORT)["previous"].is_null());

    let report = desk(&[1, 12], &[12]).ask(REPORT);
    assert_eq!(
        fields(
            &[report["previous"].clone()],
            &["faults", "jobs", "downtime"]
        ),
        json!([[1, null, null]])
    );

    let late = desk(&[8, 12], &[8, 12]).run(REPORT).stdout;
    assert_mentions(&late, &["start only at 2025-03-08", "may be too low"]);
}
