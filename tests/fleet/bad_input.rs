//! Input that cannot be used gets a message that names the file and the cause.

use crate::desk::{Desk, JOB_HEADER, MARCH, assert_mentions, gzip, job, logged, scan, text, xid};

#[test]
fn files_that_cannot_be_read_are_named() {
    let desk = Desk::new();
    let packed = gzip(&logged("14T10:00:00", "n1", &xid(1, 79)));
    desk.write("cut.gz", &packed[..packed.len() - 12]);
    desk.write("system.journal", b"LPKSHHRH\0\0\x01\x02");
    desk.write("endless", "x".repeat(2 << 20));
    for (name, cause) in [
        ("absent", "No such file"),
        ("cut.gz", "cut off"),
        ("system.journal", "neither text nor gzipped"),
        ("endless", "longer than 1 MB"),
    ] {
        for command in ["scan", "report --logs", "report --jobs"] {
            desk.assert_refuses(&format!("{command} {name}"), &[name, cause]);
        }
    }
}

#[test]
fn a_cut_off_xid_79_does_not_pass_for_xid_7() {
    let answer = scan(&[logged("14T10:00:00", "n1", "NVRM: Xid (PCI:0000:01:00): 7")]);
    assert!(answer.list("/events").is_empty());
    assert_mentions(answer.text("/notes/0"), &["kern.log", "1 line", "cut-off"]);
}

#[test]
fn lines_without_a_usable_time_are_counted_and_shown() {
    let desk = Desk::new();
    desk.write_lines(
        "kern.log",
        &[
            logged("14T10:00:00", "n1", &xid(1, 31)),
            format!("[  812.500000] {}", xid(1, 79)),
            format!("01/02/2025 10:00:00 n1 kernel: {}", xid(1, 48)),
        ],
    );
    let command = format!("report --logs kern.log {MARCH}");
    let report = desk.ask(&command);
    assert_eq!(report.list("/xids").len(), 1);
    assert_eq!(report["skipped"]["lines_without_a_date"], 2);
    let words = [
        "kern.log: 1 line with an ambiguous",
        "2 error lines skipped for lack of a usable time",
    ];
    assert_mentions(&desk.run(&command).success(), &words);
}

#[test]
fn a_bad_table_is_refused_with_its_line_and_the_cause() {
    let desk = Desk::new();
    let on = |nodes: &str| {
        text(&[
            JOB_HEADER,
            &job(1, "ann", "FAILED", "01T00:00:00", "02T00:00:00", nodes),
        ])
    };
    for (table, words) in [
        (
            "JobID|State|Start|End\n".into(),
            ["no NodeList column", "--help"],
        ),
        (on("n1").replace(JOB_HEADER, ""), ["no header", "-P"]),
        (
            on("n1").replace("2025-03-01T00:00:00", "01/03/2025 00:00"),
            ["line 2", "ambiguous"],
        ),
        (
            on("n1").replace("2025-03-01T", "\x1b[2J"),
            ["line 2", r"`\u{1b}[2J00:00:00` is not a date"],
        ),
        (on("n1") + "2|ann|FAILED|2025-03", ["line 3", "cut off"]),
        (on("n[1-"), ["line 2", "not a hostlist"]),
        (on("n[1-2000]r[1-1000]"), ["line 2", "more nodes"]),
    ] {
        desk.write("jobs.txt", table);
        desk.assert_refuses("report --jobs jobs.txt", &["jobs.txt", words[0], words[1]]);
    }
}

#[test]
fn bad_options_are_refused() {
    let desk = Desk::new();
    desk.write("jobs.txt", JOB_HEADER);
    for (options, cause) in [
        ("--since 01/02/2025", "ambiguous"),
        ("--since 2025-03-01 --until 2025-03-01", "is empty"),
        ("--gpus 0", "--gpus"),
        ("--gpu-memory nan", "a number such as 80"),
        ("--model H100", "NAME:GPUS-PER-NODE:GB:NODES"),
        ("--merge-window soon", "not a duration"),
        ("--html nowhere/page.html", "cannot write nowhere/page.html"),
    ] {
        desk.assert_refuses(&format!("report --jobs jobs.txt {options}"), &[cause]);
    }
}

#[test]
fn without_files_or_slurm_the_message_says_what_to_give() {
    let desk = Desk::new();
    desk.write("gpuvet.toml", "paths.slurm-bin-dir = '/nonexistent'");
    desk.assert_refuses("report", &["sacct", "--logs"]);
}
