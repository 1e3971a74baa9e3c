//! What `scan` makes of each kind of message, and how it groups them.

use serde_json::json;

use crate::desk::{Desk, assert_mentions, fields, logged, roots, scan, xid};

const SXID: &str = "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0):";

#[test]
fn each_kind_of_message_gets_its_class() {
    let gpu = "NVRM: Xid (PCI:0000:4c:00):";
    for (message, kind, class) in [
        (
            "NVRM: Xid (0000:4c:00): 31, Ch 00000013".into(),
            "xid",
            "app",
        ),
        (
            "NVRM: Xid (PCI:0000:4c:00 GPU-I:05): 94, pid=7, Contained: SM. RST: No".into(),
            "xid",
            "watch",
        ),
        (
            format!("{gpu} 64, All reserved rows for bank are remapped"),
            "xid",
            "service",
        ),
        (
            format!("{gpu} 145, RLW_RXPIPE Nonfatal XC0 i0 Link 13"),
            "xid",
            "watch",
        ),
        (
            format!("{gpu} 45, pid=7, name=a, Ch 00000001"),
            "xid",
            "info",
        ),
        (
            format!("{gpu} 45, pid=7, name=a, Ch 00000001 caused by previous Xid 149"),
            "xid",
            "reset",
        ),
        (
            format!("{gpu} 45, pid=7, name=a, Ch 00000001 caused by previous Xid 31"),
            "xid",
            "app",
        ),
        (
            format!("{SXID} 20034, Fatal, Link 41 LTSSM Fault Up"),
            "sxid",
            "reset",
        ),
        (
            format!("{SXID} 22013, Non-fatal, Link 60 Minion Link DLREQ interrupt"),
            "sxid",
            "info",
        ),
        (
            "NVRM: GPU at 00000000:4c:00.0 has fallen off the bus.".into(),
            "fallen-off-bus",
            "reboot",
        ),
        (
            "NVRM: GPU 0000:4c:00.0: RmInitAdapter failed! (0x24:0x72:1568)".into(),
            "init-failed",
            "reset",
        ),
        (
            "NVRM: RmInitAdapter failed! (0x26:0xffff:1375)".into(),
            "init-failed",
            "reset",
        ),
        (
            "NVRM: nvAssert: Assertion failed: Reset required [NV_ERR_RESET_REQUIRED]".into(),
            "reset-required",
            "reset",
        ),
        (
            "NVRM: GPU0 nvCheck: Check failed: Reset required [NV_ERR_RESET_REQUIRED]".into(),
            "reset-required",
            "reset",
        ),
        (
            "NVRM: rpcAlloc: GspRmAlloc failed: status=0x62 [NV_ERR_RESET_REQUIRED]".into(),
            "reset-required",
            "reset",
        ),
        (
            "NVRM report: uvm encountered global fatal error 0x60, requiring os reboot".into(),
            "uvm-fatal",
            "reboot",
        ),
        (
            "NVRM: API mismatch: the client has 535.1, but#012NVRM: the module 530.1".into(),
            "api-mismatch",
            "watch",
        ),
    ] {
        let answer = scan(&[&message]);
        assert_eq!(
            fields(answer.list("/events"), &["kind", "class"]),
            json!([[kind, class]]),
            "{message}"
        );
        assert_eq!(
            answer.code == 1,
            ["reset", "reboot", "service"].contains(&class),
            "{message}"
        );
    }
}

#[test]
fn a_sentence_over_three_lines_is_one_event() {
    let lines = [
        "[ 1843.250000] NVRM: The NVIDIA GPU 0000:b3:00.0",
        "               NVRM: (PCI ID: 10de:2330) installed in this system has",
        "               NVRM: fallen off the bus and is not responding to commands.",
    ];
    for line_end in ["\n", "\r\n", "\r", "\n\n"] {
        let answer = scan(&[lines.join(line_end)]);
        let events = fields(answer.list("/events"), &["kind", "pci", "uptime_seconds"]);
        assert_eq!(events, json!([["fallen-off-bus", "0000:b3:00", 1843.25]]));
    }
}

#[test]
fn that_sentence_may_be_broken_elsewhere_or_not_at_all() {
    for joint in [" ", "\nNVRM: ", r"\nNVRM: ", "#012NVRM: "] {
        let start = "NVRM: The NVIDIA GPU 0000:b3:00.0 (PCI ID: 10de:1b06)";
        let answer = scan(&[format!(
            "{start}{joint}installed in this system has fallen off the bus"
        )]);
        let events = fields(answer.list("/events"), &["kind", "pci"]);
        assert_eq!(events, json!([["fallen-off-bus", "0000:b3:00"]]), "{joint}");
    }
}

#[test]
fn the_watchdogs_guess_at_a_hang_is_mentioned_but_not_judged() {
    let guess = "message repeated 9 times: [ NVRM: RC watchdog: GPU is probably locked!]";
    let answer = scan(&[logged("14T10:00:00", "n1", guess)]);
    assert!(answer.list("/events").is_empty());
    assert_mentions(answer.text("/notes/0"), &["9 lines", "probably locked"]);
}

#[test]
fn an_sxid_counts_once_with_or_without_its_first_line() {
    let lines = [
        "Fatal, Link 41 LTSSM Fault Up",
        "Severity 1 Engine instance 41",
        "Data {0x1, 0x0}",
        "Data {0x2}",
    ];
    let lines = lines.map(|text| format!("{SXID} 20034, {text}"));
    for first in 0..3 {
        let answer = scan(&lines[first..]);
        assert_eq!(
            fields(answer.list("/events"), &["code", "count"]),
            json!([[20034, 1]]),
            "{first}"
        );
    }
}

#[test]
fn a_clean_log_and_another_kind_of_file_get_different_answers() {
    let desk = Desk::new();
    desk.write_lines(
        "clean",
        &[
            "[    2.809633] r8169 0000:0a:00.0 eth0: RTL8168h/8111h, XID 541, IRQ 52",
            "[    9.000000] NVRM: GPU at PCI:0000:4c:00: GPU-0a1b2c3d-1111-2222-3333-444455556666",
            "[   10.000000] nouveau 0000:c1:00.0: gsp: Xid:56 CMDre 00000000",
        ],
    );
    desk.write("recipe", "Take two eggs.\nXid=79 is not an ingredient.\n");
    assert_eq!(
        desk.run("scan clean").success(),
        "No GPU errors in 1 kernel log."
    );
    assert_mentions(&desk.run("scan recipe").success(), &["not a kernel log"]);
    assert_eq!(desk.ask("scan recipe")["verdict"], "unknown");
}

#[test]
fn an_incident_shows_when_where_why_what_followed_and_the_remedy() {
    let desk = Desk::new();
    let lines = [45, 48, 63, 45].map(|code| logged("14T10:20:30", "n1", &xid(0x4c, code)));
    desk.write_lines("kern.log", &lines);
    let outcome = desk.run("scan kern.log");
    let row: Vec<&str> = outcome
        .stdout
        .lines()
        .nth(1)
        .unwrap()
        .split("  ")
        .filter(|cell| !cell.is_empty())
        .collect();
    let root = "Xid 48 uncorrectable ECC error";
    assert_eq!(
        row,
        [
            "2025-03-14 10:20:30",
            "n1",
            "0000:4c:00",
            root,
            "Xid 45 (x2), Xid 63",
            "drain for reset"
        ]
    );
}

#[test]
fn hosts_boots_and_pauses_keep_incidents_apart() {
    let hosts = [
        ("14T10:00:00", "n1"),
        ("14T10:00:01", "n2"),
        ("14T10:00:20", "n1"),
        ("14T10:01:00", "n1"),
    ];
    let answer = scan(&hosts.map(|(time, host)| logged(time, host, &xid(1, 31))));
    assert_eq!(
        fields(answer.list("/events"), &["host", "count"]),
        json!([["n1", 2], ["n2", 1], ["n1", 1]])
    );

    let answer = scan(&[
        format!("[   20.000000] {}", xid(1, 79)),
        "[    0.000000] Linux version 6.1.0".into(),
        format!("[   21.000000] {}", xid(1, 79)),
    ]);
    assert_eq!(answer.list("/incidents").len(), 2);
}

#[test]
fn a_hang_is_one_incident_for_as_long_as_it_repeats() {
    let at = |minute: u32, message: &str| {
        logged(
            &format!("14T{}:{:02}:00", 10 + minute / 60, minute % 60),
            "n1",
            message,
        )
    };
    let hang: Vec<String> = (0..90).map(|minute| at(minute, &xid(1, 119))).collect();
    let answer = scan(&hang);
    assert_eq!(
        fields(answer.list("/events"), &["code", "count"]),
        json!([[119, 90]])
    );

    for (more, next) in [
        (vec![at(120, &xid(1, 119))], "n1 119"),
        (
            vec![at(95, "Linux version 6.1.0"), at(99, &xid(1, 119))],
            "n1 119",
        ),
        (vec![at(91, &xid(2, 119)), at(92, &xid(1, 119))], "n1 119"),
        (vec![at(91, &xid(2, 48)), at(92, &xid(1, 119))], "n1 48"),
        (
            vec![at(95, "NVRM: loading NVIDIA UNIX"), at(99, &xid(1, 119))],
            "n1 119",
        ),
        (vec![at(91, &xid(1, 79))], "n1 79"),
    ] {
        assert_eq!(
            roots(&scan(&[&hang[..], &more].concat())),
            ["n1 119", next],
            "{more:?}"
        );
    }
}

#[test]
fn a_bug_report_tells_each_event_in_three_sections_but_it_counts_once() {
    let (first, second) = (xid(1, 62), xid(1, 119));
    let answer = scan(&[
        "  /var/log/kern.log:".into(),
        format!("2025-03-14T18:00:00.250000+08:00 n1 kernel: {first}"),
        format!("2025-03-14T18:10:00.250000+08:00 n1 kernel: {second}"),
        "  journalctl -b -0:".into(),
        format!("3月 14 18:00:00 n1 kernel: {first}"),
        format!("3月 14 18:10:00 n1 kernel: {second}"),
        "  dmesg:".into(),
        format!("[  100.000000] {first}"),
        format!("[  700.000000] {second}"),
    ]);
    assert_eq!(
        fields(answer.list("/events"), &["code", "count"]),
        json!([[62, 1], [119, 1]])
    );
}

#[test]
fn repeats_that_rsyslog_folded_are_counted() {
    let folded = format!("message repeated 13 times: [ {}]", xid(1, 13));
    let answer = scan(&[
        logged("14T10:00:00", "n1", &xid(1, 13)),
        logged("14T10:00:05", "n1", &folded),
    ]);
    assert_eq!(answer["events"][0]["count"], 14);
}

#[test]
fn the_sites_classes_apply() {
    let desk = Desk::new();
    desk.write("kern.log", xid(1, 109));
    assert_eq!(desk.ask("scan kern.log")["verdict"], "warning");
    desk.write("gpuvet.toml", "xid.class = { 109 = 'reset' }");
    assert_eq!(desk.ask("scan kern.log")["verdict"], "drain");
}
