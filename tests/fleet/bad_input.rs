//! Input that cannot be used gets a message that names the file and the cause.

use crate::desk::{
    COMPRESSIONS, Desk, JOB_HEADER, MARCH, assert_mentions, job, logged, packed, scan, text, xid,
};

#[test]
fn files_that_cannot_be_read_are_named() {
    let desk = Desk::new();
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir("sosreport", ".").unwrap();
    desk.write("sosreport.tar", archive.into_inner().unwrap());
    desk.write("core", [0, 1, 2, 0]);
    desk.write("system.journal", b"LPKSHHRH\0\0\x01\x02");
    desk.write("endless", "x".repeat(2 << 20));
    for (name, cause) in [
        ("absent", "No such file"),
        ("system.journal", "journalctl"),
        ("sosreport.tar", "unpack it first"),
        ("core", "not text"),
        ("endless", "longer than 1 MB"),
    ] {
        for command in ["scan", "report --logs", "report --jobs"] {
            desk.assert_refuses(&format!("{command} {name}"), &[name, cause]);
        }
    }
}

#[test]
fn a_log_that_cannot_be_unpacked_stops_the_scan_of_its_directory() {
    let desk = Desk::new();
    let line = logged("14T10:00:00", "n1", &xid(1, 79));
    desk.write("log/kern.log", logged("15T10:00:00", "n1", "eth0: link up"));
    for format in COMPRESSIONS {
        let whole = packed(&line, format);
        desk.write("log/kern.log.1", &whole[..whole.len() - 12]);
        desk.assert_refuses("scan log", &["log/kern.log.1", "cut off"]);
    }
    desk.write("log/kern.log.1", b"\x04\x22\x4d\x18\x64\x40\xa7\0");
    desk.assert_refuses("scan log", &["log/kern.log.1", "lz4cat"]);
}

#[test]
fn an_archive_among_clean_logs_is_said_not_to_have_been_read() {
    let desk = Desk::new();
    desk.write("log/kern.log", logged("15T10:00:00", "n1", "eth0: link up"));
    desk.write("log/old.zip", b"PK\x03\x04\x14\0");
    let words = [
        "log/old.zip: not read",
        "unpack",
        "1 file could not be read",
    ];
    assert_mentions(&desk.run("scan log").success(), &words);
}

#[test]
fn errors_in_records_of_an_unknown_kind_are_not_counted_in_silence() {
    let desk = Desk::new();
    let error = xid(1, 79);
    for records in [
        format!("__REALTIME_TIMESTAMP=1741947630000000\n_HOSTNAME=n1\nMESSAGE={error}\n"),
        format!("Fri 2025-03-14 10:20:30.000000 UTC [s=1]\n    MESSAGE={error}\n"),
        format!(r#"{{"stream":{{"host":"n1"}},"values":[["1741947630","{error}"]]}}"#),
        format!(r#"{{"host":"n1","msg":"shipped","payload":"{error}"}}"#),
        format!(r#""n1","2025-03-14T10:20:30Z","[  812.500000] {error}""#),
        format!("time, host, message\n2025-03-14T10:20:30Z, n1, kern, warn, \"{error}\""),
        format!("2025-03-14T10:20:30Z;n1;kernel;{error}"),
    ] {
        desk.write("log/export", &records);
        desk.write("log/kern.log", logged("15T10:00:00", "n2", "eth0: link up"));
        desk.assert_refuses(
            "scan log",
            &["log/export: 1 line not counted", "journalctl"],
        );

        desk.write("log/kern.log", logged("15T10:00:00", "n2", &xid(1, 48)));
        let answer = desk.ask("scan log");
        assert_eq!(answer.list("/incidents").len(), 1, "{records}");
        assert_mentions(answer.text("/notes/0"), &["log/export: 1 line not counted"]);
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
        (
            on("n1").replace("1|ann", "1.0|ann"),
            ["every JobID", "spreadsheet"],
        ),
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
