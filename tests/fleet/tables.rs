//! sacct's output, as Slurm prints it and as people save it.

use serde_json::json;

use crate::desk::{Desk, MARCH, assert_mentions, fields, logged, xid};

const TABLE: &str = "\
JobID|JobName|User|State|Start|End|NodeList|AllocTRES
7_1|train|ann|FAILED|2025-03-04T08:00:00|2025-03-04T10:00:00|n[1,3]|cpu=8,gres/gpu=8
7_1.0|python||FAILED|2025-03-04T08:00:00|2025-03-04T10:00:00|n[1,3]|cpu=8,gres/gpu=8
8|queued|bob|PENDING|Unknown|Unknown|None assigned|
9|serve|bob|COMPLETED|2025-03-03T00:00:00|2025-03-14T00:00:00|n1|gres/gpu:h100=1
";

fn each_row(change: impl Fn(Vec<&str>) -> String) -> String {
    TABLE
        .lines()
        .map(|row| change(row.split('|').collect()) + "\n")
        .collect()
}

fn dates_as(format: &str) -> String {
    let respell = |cell: &&str| match cell.parse::<jiff::civil::DateTime>() {
        Ok(time) => time.in_tz("UTC").unwrap().strftime(format).to_string(),
        Err(_) => cell.to_string(),
    };
    each_row(|cells| cells.iter().map(respell).collect::<Vec<_>>().join("|"))
}

#[test]
fn every_form_of_a_table_gives_the_same_report() {
    let desk = Desk::new();
    desk.write_lines("kern.log", &[logged("04T10:00:00", "n1", &xid(1, 79))]);
    let command = format!("report --logs kern.log --jobs jobs {MARCH}");
    desk.write("jobs", TABLE);
    let expected = desk.ask(&command);
    let totals = fields(
        &[expected["jobs"].clone()],
        &["total", "hit", "failed", "gpu_hours"],
    );
    assert_eq!(totals, json!([[2, 2, 1, 16.0 + 264.0]]));

    for table in [
        each_row(|cells| cells.into_iter().rev().collect::<Vec<_>>().join("|")),
        each_row(|cells| cells.join("|") + "|"),
        each_row(|cells| cells.join(" | ")),
        each_row(|cells| cells.join("\t")),
        each_row(|cells| cells.join(";")),
        each_row(|cells| format!("\"{}\"", cells.join("\",\""))),
        format!("\u{feff}{}", TABLE.replace('\n', "\r\n")),
        format!("Jobs in March\n\n{}", TABLE.replace('\n', "\n\n")),
        format!("```\n{TABLE}```\n"),
        TABLE.to_lowercase(),
        TABLE.repeat(2),
        format!("\u{feff}{TABLE}").repeat(2),
        format!("$ sacct -P -o User,JobID,State,Start,End,NodeList\n{TABLE}"),
        format!("Jobs by user, state, start\n{TABLE}"),
        TABLE.replace("7_1|", "---|---|---|---|---|---|---|---\n7_1|"),
        TABLE.replace("|n1|", "|n1.example.org|"),
        TABLE.replace("train", r#"a|"b|c"#),
        each_row(|cells| cells.join("|") + "|").replace("train", "a|b"),
        TABLE.replace("train", "three\nshort\nlines"),
        TABLE.replace("\n9|", "\n88,123|"),
        TABLE.replace("\n9|", "\n1.088.123|"),
        TABLE.replace("7_1|", "7|").replace("7_1.0|", "7.100|"),
        dates_as("%s"),
        dates_as("%d.%m.%Y %H:%M:%S"),
        dates_as("%m/%d/%Y %I:%M:%S %p"),
    ] {
        desk.write("jobs", &table);
        assert_eq!(desk.ask(&command), expected, "{table}");
    }
}

#[test]
fn times_without_a_zone_are_local() {
    let desk = Desk::new();
    desk.write_lines("kern.log", &[logged("04T16:00:00", "n1", &xid(1, 79))]);
    desk.write("jobs", TABLE);
    let failed_in = |zone| {
        let mut command = desk.command("report --logs kern.log --jobs jobs --json");
        rig::run(command.env("TZ", zone)).answer()["jobs"]["failed"].clone()
    };
    assert_eq!((failed_in("CST6"), failed_in("UTC")), (json!(1), json!(0)));
}

#[test]
fn the_jobs_tell_the_year_of_a_log_that_was_copied_long_afterwards() {
    let desk = Desk::new();
    desk.write(
        "kern.log",
        format!("Mar  4 10:00:00 n1 kernel: {}", xid(1, 79)),
    );
    let copied: jiff::Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
    let file = std::fs::File::open(desk.path("kern.log")).unwrap();
    file.set_modified(copied.try_into().unwrap()).unwrap();
    desk.write("jobs", TABLE);
    let report = desk.ask("report --logs kern.log --jobs jobs");
    assert_eq!(report["jobs"]["failed"], 1, "{report}");
}

#[test]
fn a_table_that_would_give_misleading_zeros_gets_a_note() {
    let desk = Desk::new();
    for (table, note) in [
        (
            TABLE.replace("FAILED", "FEHLER"),
            "1 job with a State that is not Slurm's",
        ),
        (
            TABLE.replace("2025", "2024"),
            "No job in the table ran in the period",
        ),
        (TABLE.replace("AllocTRES", "Other"), "No job has gres/gpu"),
        (dates_as("%d.%m.%Y %H:%M"), "2 jobs with no seconds in End"),
    ] {
        desk.write("jobs", table);
        assert_mentions(
            &desk.run(&format!("report --jobs jobs {MARCH}")).success(),
            &[note],
        );
    }
}

#[test]
fn a_row_that_stops_short_is_counted_and_does_not_swallow_the_next() {
    let desk = Desk::new();
    desk.write(
        "jobs",
        TABLE.replace("9|serve", "10|cut\n9|serve") + "11|cut\n",
    );
    let report = desk.ask(&format!("report --jobs jobs {MARCH}"));
    assert_eq!(report["jobs"]["total"], 2);
    assert_mentions(&report["notes"].to_string(), &["jobs: 2 rows skipped"]);
}

#[test]
fn a_verdict_that_was_handed_on_to_a_later_run_counts_once() {
    let desk = Desk::new();
    let verdict = "gpuvet: hardware on n1 at 2025-03-04T09:59:00Z: Xid 79 \
                   [kind=xid code=79 pci=0000:4c:00 restarts=0]";
    let rows = [
        "JobID|State|Start|End|NodeList|AllocTRES|AdminComment".to_owned(),
        format!("1|NODE_FAIL|2025-03-04T09:00:00|2025-03-04T10:00:00|n1|gres/gpu=8|{verdict}"),
        format!("1|FAILED|2025-03-04T11:00:00|2025-03-04T15:00:00|n1|gres/gpu=8|{verdict}"),
    ];
    desk.write_lines("jobs", &rows);
    let report = desk.ask(&format!("report --jobs jobs {MARCH}"));
    assert_eq!(report["xids"][0]["count"], 1, "{report}");
    assert_eq!(report["xids"][0]["jobs_blamed"], 1);
    assert_eq!(report["jobs"]["lost_to_hardware"], 1);
    assert_eq!(report["jobs"]["gpu_hours_lost_to_hardware"], 8.0);
}

#[test]
fn a_drains_reason_may_be_pasted_from_a_ticket() {
    let desk = Desk::new();
    let row = "n1|2025-03-04T10:00:00|Unknown|XID\u{a0}79";
    desk.write_lines("drains", &["NodeName|TimeStart|TimeEnd|Reason", row]);
    let report = desk.ask(&format!("report --drains drains {MARCH}"));
    assert_eq!(report["xids"][0]["code"], 79);
}

#[test]
fn errors_that_hit_jobs_but_fail_none_point_to_the_time_zone() {
    let desk = Desk::new();
    desk.write_lines("kern.log", &[logged("04T16:00:00", "n1", &xid(1, 79))]);
    let rows = [
        "JobID|State|Start|End|NodeList",
        "1|FAILED|2025-03-04T09:00:00|2025-03-04T10:00:05|n1",
        "2|COMPLETED|2025-03-04T15:00:00|2025-03-04T17:00:00|n1",
    ];
    desk.write_lines("jobs", &rows);
    let hints_in = |zone| {
        let mut command = desk.command("report --logs kern.log --jobs jobs");
        let outcome = rig::run(command.env("TZ", zone));
        outcome.success();
        outcome.to_string().contains("TZ.")
    };
    assert_eq!((hints_in("CST6"), hints_in("UTC")), (false, true));
}

#[test]
fn jobs_with_the_same_long_list_of_nodes_each_meet_their_own_errors() {
    let desk = Desk::new();
    let errors = [("04T10:00:00", "n7"), ("06T10:00:00", "n64")];
    desk.write_lines(
        "kern.log",
        &errors.map(|(time, node)| logged(time, node, &xid(1, 79))),
    );
    let job = |day| format!("{day}|FAILED|2025-03-0{day}T09:00:00|2025-03-0{day}T10:00:05|n[1-64]");
    let header = "JobID|State|Start|End|NodeList".to_owned();
    desk.write_lines("jobs", &[header, job(4), job(5), job(6)]);
    let jobs = &desk.ask("report --logs kern.log --jobs jobs")["jobs"];
    assert_eq!((&jobs["total"], &jobs["failed"]), (&json!(3), &json!(2)));
}
