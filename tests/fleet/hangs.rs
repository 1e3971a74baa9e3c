//! Jobs that outlive a fault, and what stopping them would have saved.

use rig::Answer;
use serde_json::{Value, json};

use crate::desk::{Desk, JOB_HEADER, MARCH, assert_mentions, fields, job, logged, xid};

const FIGURES: [&str; 4] = [
    "hung",
    "gpu_hours_hung",
    "stoppable",
    "gpu_hours_stop_would_save",
];

fn desk(errors: &[(&str, u32)], jobs: &[&str]) -> Desk {
    let desk = Desk::new();
    desk.write("gpuvet.toml", "[jobs]\nstop-grace = '15m'");
    let line = |(time, code): &(&str, u32)| logged(&format!("14T{time}"), "n1", &xid(1, *code));
    desk.write_lines("kern.log", &errors.iter().map(line).collect::<Vec<_>>());
    desk.write_lines("jobs", &[&[JOB_HEADER], jobs].concat());
    desk
}

fn report(errors: &[(&str, u32)], job: &str) -> Answer {
    desk(errors, &[job]).ask(&format!("report --logs kern.log --jobs jobs {MARCH}"))
}

/// It has four GPUs on one node, from 08:00.
fn ending(state: &str, end: &str) -> String {
    job(1, "ann", state, "14T08:00:00", &format!("14T{end}"), "n1")
}

fn totals(report: &Answer, names: &[&str]) -> Value {
    fields(&[report["jobs"].clone()], names)[0].clone()
}

#[test]
fn a_job_hung_if_it_outlived_the_fault_and_never_completed() {
    for (state, end, hung) in [
        ("FAILED", "10:00:20", 0),
        ("FAILED", "10:00:21", 1),
        ("CANCELLED by 1000", "10:00:20", 0),
        ("CANCELLED by 1000", "12:00:00", 1),
        ("TIMEOUT", "12:00:00", 1),
        ("NODE_FAIL", "12:00:00", 1),
        ("COMPLETED", "12:00:00", 0),
        ("RESIZING", "12:00:00", 0),
        ("TIMEOUT", "09:00:00", 0),
    ] {
        let report = report(&[("10:00:00", 79)], &ending(state, end));
        assert_eq!(report["jobs"]["hung"], hung, "{state} at {end}");
    }
    let running = "1|ann|RUNNING|2025-03-14T08:00:00|Unknown|n1|gres/gpu=4";
    assert_eq!(report(&[("10:00:00", 79)], running)["jobs"]["hung"], 0);
}

#[test]
fn stopping_saves_the_hours_after_its_grace_and_only_for_faults_that_stop_a_step() {
    for (errors, expected) in [
        (&[("10:00:00", 79)][..], json!([1, 8.0, 1, 7.0])),
        (&[("10:00:00", 74)], json!([1, 8.0, 1, 7.0])),
        (&[("10:00:00", 94)], json!([1, 8.0, 0, 0.0])),
        (
            &[("10:00:00", 48), ("10:00:00", 64)],
            json!([1, 8.0, 0, 0.0]),
        ),
        (
            &[("10:00:00", 48), ("11:00:00", 95)],
            json!([1, 8.0, 1, 3.0]),
        ),
        (&[("11:45:00", 79)], json!([1, 1.0, 0, 0.0])),
        (&[("10:00:00", 31)], json!([0, 0.0, 0, 0.0])),
        (&[("10:00:00", 63)], json!([0, 0.0, 0, 0.0])),
    ] {
        let report = report(errors, &ending("TIMEOUT", "12:00:00"));
        assert_eq!(totals(&report, &FIGURES), expected, "{errors:?}");
    }
}

#[test]
fn a_link_fault_stops_no_job_with_one_gpu_on_each_node() {
    let spread = job(1, "ann", "TIMEOUT", "14T08:00:00", "14T12:00:00", "n[1-4]");
    let report = report(&[("10:00:00", 74)], &spread);
    assert_eq!(totals(&report, &FIGURES), json!([1, 8.0, 0, 0.0]));
}

#[test]
fn a_job_that_fails_at_a_later_fault_is_lost_once_and_hung_only_after_a_real_wait() {
    let names = ["hung", "lost_to_hardware", "killed"];
    for (first, expected) in [("10:00:00", [1, 1, 1]), ("11:59:35", [0, 1, 1])] {
        let report = report(
            &[(first, 119), ("11:59:55", 79)],
            &ending("FAILED", "12:00:00"),
        );
        assert_eq!(totals(&report, &names), json!(expected), "{first}");
    }
}

#[test]
fn a_verdict_in_accounting_shows_a_hang_with_no_log() {
    let desk = desk(&[], &[]);
    let comment =
        "gpuvet: hardware on n1 at 2025-03-14T10:00:00Z: lost [kind=fallen-off-bus gpu=3]";
    desk.write_lines(
        "jobs",
        &[
            format!("{JOB_HEADER}|AdminComment"),
            format!("{}|{comment}", ending("TIMEOUT", "12:00:00")),
        ],
    );
    let report = desk.ask(&format!("report --jobs jobs {MARCH}"));
    assert_eq!(totals(&report, &FIGURES), json!([1, 8.0, 1, 7.0]));
}

#[test]
fn hangs_count_in_the_headline_and_in_the_chance_of_killing_a_job() {
    let desk = desk(
        &[("10:00:00", 79), ("11:59:59", 31)],
        &[&ending("FAILED", "12:00:00")],
    );
    let command = format!("report --logs kern.log --jobs jobs {MARCH}");
    let report = desk.ask(&command);
    let names = [
        "lost_to_hardware",
        "killed",
        "gpu_hours_killed",
        "gpu_hours_lost_to_other_errors",
    ];
    assert_eq!(totals(&report, &names), json!([0, 1, 16.0, 0.0]));
    assert_eq!(
        fields(report.list("/xids"), &["code", "jobs_failed", "jobs_hung"]),
        json!([[31, 1, 0], [79, 0, 1]])
    );
    assert_eq!(report["xids"][1]["kill_chance"]["value"], 1.0);
    assert_mentions(
        &desk.run(&command).stdout,
        &["1  of 1 that ran; 1 of them hung"],
    );
}
