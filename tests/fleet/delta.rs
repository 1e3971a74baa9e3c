//! The method of NCSA's study of Delta, and its published figures from its counts of events.

use jiff::ToSpan;
use jiff::civil::date;
use rig::Answer;
use serde_json::{Value, json};

use crate::desk::{Desk, JOB_HEADER, MARCH, assert_mentions, fields, job, logged, xid};

/// A job's state, and how many seconds after the error it ended.
type Ending = Option<(&'static str, i64)>;

/// Made-up incidents that add up to the counts published for 608 H100s over 146 days.
const INCIDENTS: [(usize, &[u32], Ending); 10] = [
    (5, &[48, 63, 94], Some(("FAILED", 9))),
    (5, &[48, 63, 94], None),
    (4, &[48, 64, 94], None),
    (3, &[48, 64], None),
    (6, &[63], None),
    (1, &[64], None),
    (19, &[95], None),
    (4, &[31], Some(("FAILED", 10))),
    (3, &[31], Some(("FAILED", 600))),
    (3, &[31], Some(("COMPLETED", 10))),
];

#[test]
fn deltas_counts_give_its_88_768_gpu_hours_between_memory_errors() {
    let (mut lines, mut jobs) = (Vec::new(), vec![JOB_HEADER.to_owned()]);
    let incidents = INCIDENTS
        .iter()
        .flat_map(|(times, codes, ending)| vec![(codes, ending); *times]);
    for (day, (codes, ending)) in (1..).zip(incidents) {
        let at = date(2024, 10, 7).at(12, 0, 0, 0) + day.days();
        for (code, repeat) in codes.iter().flat_map(|code| [(code, 0), (code, 2)]) {
            lines.push(format!(
                "{}Z gh{day:03} kernel: {}",
                at + repeat.seconds(),
                xid(1, *code)
            ));
        }
        if let Some((state, delay)) = ending {
            let (start, end) = (at - 2.hours(), at + delay.seconds());
            let rest = format!(
                "ann|{state}|{start}|{end}|gh[{day:03}-{:03}]|gres/gpu=8",
                day + 1
            );
            jobs.extend([format!("{day}|{rest}"), format!("{day}.batch|{rest}")]);
        }
    }
    jobs.push("99|ann|CANCELLED by 1000|None|2024-11-01T00:00:00|None assigned|".into());
    let desk = Desk::new();
    desk.write_lines("kern.log", &lines);
    desk.write_lines("jobs.txt", &jobs);

    let command = "report --logs kern.log --jobs jobs.txt --gpus 608 --gpu-memory 96 --since 2024-10-07 --until 2025-03-02";
    let report = desk.ask(command);
    assert_eq!(
        fields(
            report.list("/xids"),
            &["code", "count", "jobs_hit", "jobs_failed"]
        ),
        json!([
            [95, 19, 0, 0],
            [48, 17, 5, 5],
            [63, 16, 5, 5],
            [94, 14, 5, 5],
            [31, 10, 10, 4],
            [64, 8, 0, 0]
        ])
    );
    let memory = &report["memory"];
    assert_eq!(memory["uncorrectable"], 24);
    assert_eq!(
        (&memory["mtbe_gpu_hours"], &memory["mtbe_gb_hours"]),
        (&json!(88_768.0), &json!(8_521_728.0))
    );
    assert_eq!(report["xids"][4]["failure_chance"]["value"], 0.4);
    assert_eq!(report["jobs"]["total"], 15);

    // Tables of the Poisson distribution put the limits for 24 events at 15.377 and 35.710.
    let shown = desk.run(command).success();
    assert_mentions(
        &shown,
        &[
            "one in 88,768 GPU-hours (59,659-138,544)",
            "16 of 24",
            "40% (17%-69%)",
        ],
    );
}

fn report(lines: &[String], jobs: &[String], options: &str) -> Answer {
    let desk = Desk::new();
    desk.write_lines("kern.log", lines);
    desk.write_lines("jobs.txt", &[&[JOB_HEADER.to_owned()], jobs].concat());
    desk.ask(&format!("report --logs kern.log --jobs jobs.txt {options}"))
}

#[test]
fn only_identical_errors_on_one_gpu_within_the_window_are_one() {
    let lines = [
        ("00", "n1", 1),
        ("05", "n1", 1),
        ("11", "n1", 1),
        ("11", "n1", 2),
        ("11", "n2", 1),
    ];
    let lines =
        lines.map(|(second, host, bus)| logged(&format!("14T10:00:{second}"), host, &xid(bus, 31)));
    let count = |options| report(&lines, &[], options)["xids"][0]["count"].clone();
    assert_eq!(
        ["", "--merge-window 6s", "--merge-window 1s"].map(count),
        [4, 3, 5].map(Value::from)
    );
}

#[test]
fn a_job_is_hit_while_on_the_node_and_failed_only_within_the_window() {
    let lines = [logged("14T10:00:00.4", "n1", &xid(1, 79))];
    let toll = |state, start, end, nodes, options| {
        let report = report(&lines, &[job(1, "ann", state, start, end, nodes)], options);
        fields(report.list("/xids"), &["jobs_hit", "jobs_failed"])[0].take()
    };
    let before = "14T09:00:00";
    assert_eq!(
        toll("FAILED", before, "14T10:00:00", "n1", ""),
        json!([1, 1])
    );
    assert_eq!(
        toll("NODE_FAIL", before, "14T10:00:20", "n[1-4]", ""),
        json!([1, 1])
    );
    assert_eq!(
        toll("FAILED", before, "14T10:00:21", "n1", ""),
        json!([1, 0])
    );
    assert_eq!(
        toll("FAILED", before, "14T10:00:21", "n1", "--failure-window 1m"),
        json!([1, 1])
    );
    assert_eq!(
        toll("CANCELLED by 7", before, "14T10:00:05", "n1", ""),
        json!([1, 0])
    );
    assert_eq!(
        toll("FAILED", before, "14T10:00:05", "n10", ""),
        json!([0, 0])
    );
    assert_eq!(
        toll("FAILED", before, "14T09:59:59", "n1", ""),
        json!([0, 0])
    );
    assert_eq!(
        toll("FAILED", "14T10:00:01", "14T10:00:05", "n1", ""),
        json!([0, 0])
    );
}

#[test]
fn since_is_inclusive_and_until_is_exclusive() {
    let lines = [
        ("09T23:59:59", 13),
        ("10T00:00:00", 31),
        ("11T00:00:00", 43),
    ];
    let lines = lines.map(|(time, code)| logged(time, "n1", &xid(1, code)));
    let report = report(
        &lines,
        &[],
        "--since 2025-03-10 --until 2025-03-11 --gpus 2",
    );
    assert_eq!(
        fields(report.list("/xids"), &["code", "mtbe_gpu_hours"]),
        json!([[31, 48.0]])
    );
    assert_eq!(report["skipped"]["lines_outside_the_period"], 2);
}

#[test]
fn the_period_dates_lines_that_have_no_year() {
    let lines = ["Mar 14", "Apr  2"].map(|day| format!("{day} 10:00:00 n1 kernel: {}", xid(1, 31)));
    let report = report(&lines, &[], "--since 2021-03-01 --until 2021-04-01");
    assert_eq!(report["xids"][0]["count"], 1);
}

#[test]
fn a_full_date_gives_its_year_to_the_end_of_the_log() {
    let desk = Desk::new();
    let last = "Mar 20 00:00:00 n1 kernel: eth0: link up".to_owned();
    desk.write_lines("log", &[logged("14T10:00:00", "n1", &xid(1, 79)), last]);
    let report = desk.ask("report --logs log");
    assert_eq!(report["until"], "2025-03-20T00:00:01Z");
}

#[test]
fn each_model_has_its_own_rates() {
    let lines = [("02", "a1"), ("03", "h1"), ("04", "h2")];
    let lines = lines.map(|(day, host)| logged(&format!("{day}T10:00:00"), host, &xid(1, 63)));
    let report = report(
        &lines,
        &[],
        &format!("{MARCH} --model A100:4:40:a[1-3] --model H100:8:80:h[1-2]"),
    );
    let memory: Vec<Value> = report
        .list("/models")
        .iter()
        .map(|model| model["memory"].clone())
        .collect();
    let (a100, h100) = (12.0 * 744.0, 16.0 * 744.0 / 2.0);
    assert_eq!(
        fields(&memory, &["mtbe_gpu_hours", "mtbe_gb_hours"]),
        json!([[a100, a100 * 40.0], [h100, h100 * 80.0]])
    );
    assert_eq!(report["gpus"], 28);
}

#[test]
fn hours_lost_to_failed_jobs_and_to_drains_are_kept_apart() {
    let desk = Desk::new();
    desk.write_lines(
        "kern.log",
        &[
            logged("14T10:00:00", "n1", &xid(1, 79)),
            logged("14T10:00:00", "n2", &xid(1, 31)),
        ],
    );
    desk.write_lines(
        "jobs.txt",
        &[
            JOB_HEADER,
            &job(1, "ann", "FAILED", "14T05:00:00", "14T10:00:00", "n1"),
            &job(2, "bob", "FAILED", "14T09:00:00", "14T10:00:00", "n2"),
        ],
    );
    desk.write_lines("events.txt", &[
        "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User",
        "c||2025-03-01T00:00:00|Unknown||Cluster Registered TRES|",
        "c|n1|2025-03-14T10:00:00|2025-03-14T12:00:00|DRAIN|gpuvet: Xid 79 GPU0 fell off the bus (0000:01:00)|root",
        "c|n1|2025-03-14T12:00:00|2025-03-14T16:00:00|DOWN|GPU swap|root",
        "c|n2|2025-03-20T00:00:00|2025-03-21T00:00:00|DRAIN|fan|root",
        "c|n3|2025-03-31T21:00:00|Unknown|DRAIN|NVLink down|root",
    ]);
    let report = desk.ask(&format!("report --logs kern.log --jobs jobs.txt --drains events.txt {MARCH} --gpus 24 --gpus-per-node 8"));
    assert_eq!(report["jobs"]["gpu_hours_lost_to_hardware"], 20.0);
    assert_eq!(report["jobs"]["gpu_hours_lost_to_other_errors"], 4.0);
    assert_eq!(
        fields(
            &[report["downtime"].clone()],
            &[
                "drains",
                "unrepaired",
                "mean_repair_hours",
                "gpu_hours_lost"
            ]
        ),
        json!([[2, 1, 6.0, 72.0]])
    );
    let availability = report["downtime"]["availability"].as_f64().unwrap();
    assert!((availability - (1.0 - 72.0 / (24.0 * 744.0))).abs() < 1e-12);
    assert_eq!(report["faults"], 2);
}
