//! Every way in which a kernel message gets saved.

use serde_json::{Value, json};

use crate::desk::{Desk, assert_mentions, fields, scan, xid};

const TIME: &str = "2025-03-14T10:20:30Z";

/// The time, uptime and host of the one error in `line`, where `{}` stands for the message.
#[track_caller]
fn read(line: &str) -> Value {
    let answer = scan(&[line.replace("{}", &xid(0x4c, 79))]);
    let events = answer.list("/events");
    assert_eq!(
        fields(events, &["code", "pci"]),
        json!([[79, "0000:4c:00"]]),
        "{line}: {answer}"
    );
    assert_eq!((answer.code, answer.text("/verdict")), (1, "drain"));
    fields(events, &["time", "uptime_seconds", "host"])[0].take()
}

#[test]
fn dmesg_and_kmsg_give_the_time_since_boot() {
    for line in [
        "[  812.500000] {}",
        "[  812.500000] [ T1946] {}",
        "[  812.500000][    C3] {}",
        "[  812.500000 <    0.000012>] {}",
        "<4>[  812.500000] {}",
        "<12>[  812.500000] {}",
        "kern  :warn  : [  812.500000] {}",
        "[  812.500000] kernel: {}",
        "\x1b[32m[  812.500000] \x1b[0m{}",
        "4,90,812500000,c;{}",
        "12,90,812500000,-,caller=T7;{}",
    ] {
        assert_eq!(read(line), json!([null, 812.5, null]), "{line}");
    }
}

#[test]
fn dmesg_can_give_a_date() {
    for line in [
        "[Fri Mar 14 10:20:30 2025] {}",
        "[Fri Mar 14 10:20:30 2025 <    0.000012>] {}",
        "[Fr Mär 14 10:20:30 2025] {}",
        "[Fr, 14. Mär 2025, 10:20:30] {}",
        "[ven. 14 mars 10:20:30 2025] {}",
        "[金  3月 14 10:20:30 2025] {}",
        "[Fri Mar 14 10:20:30 UTC 2025] {}",
        "2025-03-14T11:20:30,000000+01:00 {}",
        "kern  :warn  : 2025-03-14T10:20:30,000000+00:00 {}",
    ] {
        assert_eq!(read(line), json!([TIME, null, null]), "{line}");
    }
}

#[test]
fn syslog_and_the_journal_give_a_date_and_a_host() {
    for line in [
        "2025-03-14T18:20:30.000000+08:00 n1 kernel: {}",
        "2025-03-14T10:20:30+0000 N1.example.org kernel: [  812.500000] {}",
        "<4>1 2025-03-14T10:20:30Z n1 kernel - - - {}",
        r#"<4>1 2025-03-14T10:20:30Z n1 kernel - - [meta sequenceId="3"] {}"#,
        "2025-03-14T10:20:30Z n1.login.example.org kernel[-]: {}",
        "2025-03-14T10:20:30Z n1 kernel:[  812.500000] {}",
        "Fri 2025-03-14 10:20:30 UTC n1 kernel: {}",
        "1741947630.000000 n1 kernel: {}",
        "Mar 14 2025 10:20:30 n1 kernel: {}",
        "Fri Mar 14 10:20:30 2025 n1 kernel: {}",
        "2025 Mar 14 10:20:30 n1 kernel: {}",
        "14 Mar 2025 10:20:30 n1 kernel: {}",
        "March 14, 2025 @ 10:20:30.000 n1 kernel: {}",
        "Fri 2025-03-14 18:20:30 +08 n1 kernel: {}",
        "2025-03-14T10:20:30Z n1 [kernel] {}",
        "2025-03-14T10:20:30Z n1 kernel: kernel: {}",
        "<4>1 2025-03-14T10:20:30Z n1 kernel - - - \u{feff}{}",
        "n1: 2025-03-14T10:20:30Z localhost kernel: {}",
        "2025-03-14T10:20:30Z n1 user.warn kernel: {}",
        "n1: [Fri Mar 14 10:20:30 2025] {}",
        "n1: kern: warning: [2025-03-14T10:20:30.000000000Z]: {}",
        "/var/log/kern.log:2025-03-14T10:20:30Z n1 kernel: {}",
        r#"{"__REALTIME_TIMESTAMP":"1741947630000000","_HOSTNAME":"n1","_TRANSPORT":"kernel","MESSAGE":"{}"}"#,
    ] {
        assert_eq!(read(line), json!([TIME, null, "n1"]), "{line}");
    }
}

#[test]
fn a_weekday_is_not_taken_for_a_month() {
    assert_eq!(
        read("[mar oct 14 10:20:30 2025] {}")[0],
        "2025-10-14T10:20:30Z"
    );
}

#[test]
fn dmesg_for_humans_dates_an_error_by_the_line_that_opened_its_minute() {
    let answer = scan(&[
        "[Mar14 10:20] eth0: link up".into(),
        "[  +0.000100] eth1: link up".into(),
        format!("[  +0.000012] {}", xid(1, 31)),
        format!("[Mar14 11:00] {}", xid(1, 13)),
        "[  +0.000100] eth1: link down".into(),
        format!("[  +0.000012] {}", xid(1, 43)),
        "[Mar14 12:20] eth0: link down".into(),
        format!("[  +5.000012] {}", xid(1, 79)),
    ]);
    let events = answer.list("/events").iter();
    let times: Vec<_> = events
        .map(|event| &event["time"].as_str().unwrap()[11..16])
        .collect();
    assert_eq!(times, ["10:20", "11:00", "11:00", "12:20"]);
}

#[test]
fn a_piece_of_dmesg_with_only_relative_times_is_a_kernel_log() {
    for stamp in ["[  +0.000412]", "[<    0.000412>]"] {
        let answer = scan(&[format!("{stamp} eth0: link up")]);
        assert_eq!(answer["verdict"], "healthy", "{stamp}");
    }
}

#[test]
fn a_hosts_name_need_not_hold_a_word_of_its_own() {
    for host in ["debug-01", "10-1-2-3"] {
        assert_eq!(read(&format!("{TIME} {host} kernel: {{}}"))[2], host);
    }
}

#[test]
fn a_line_needs_no_prefix() {
    for line in ["{}", "kernel: {}", "    {}"] {
        assert_eq!(read(line), json!([null, null, null]), "{line}");
    }
}

#[test]
fn old_syslog_is_read_in_any_language() {
    for month in [
        "Oct", "Okt", "oct.", "paź", "окт", "říj", "out", "10月", "10월",
    ] {
        let read = read(&format!("{month}  9 10:20:30 n1 kernel: {{}}"));
        assert_eq!(
            read[0].as_str().map(|time| &time[4..]),
            Some("-10-09T10:20:30Z"),
            "{month}"
        );
    }
}

#[test]
fn a_missing_year_comes_from_the_files_age_and_is_said() {
    let desk = Desk::new();
    let line = |date| format!("{date} 10:00:00 n1 kernel: {}", xid(1, 31));
    desk.write_lines("messages", &[line("Dec 30"), line("Jan  2")]);
    let written: jiff::Timestamp = "2023-01-03T00:00:00Z".parse().unwrap();
    let file = std::fs::File::open(desk.path("messages")).unwrap();
    file.set_modified(written.try_into().unwrap()).unwrap();

    let answer = desk.ask("scan messages");
    let times = json!([["2022-12-30T10:00:00Z"], ["2023-01-02T10:00:00Z"]]);
    assert_eq!(fields(answer.list("/events"), &["time"]), times);
    assert_mentions(
        answer.text("/notes/0"),
        &["2 lines with no year", "2022 and 2023"],
    );
}

#[test]
fn the_journal_may_hold_a_message_as_bytes() {
    let bytes = b"NVRM: Xid (PCI:0000:01:00): 31, pid=7, name=\xff, fault".as_slice();
    let answer = scan(&[json!({"_TRANSPORT": "kernel", "MESSAGE": bytes}).to_string()]);
    assert_eq!(answer["events"][0]["code"], 31, "{answer}");
}

#[test]
fn a_message_that_only_quotes_the_driver_is_not_an_error() {
    let quote = xid(1, 79);
    let answer = scan(&[
        format!("Mar 14 10:20:30 n1 sudo[7]: ann : COMMAND=/usr/bin/grep {quote}"),
        format!("[  812.500000] a.out[7]: segfault at 0 ip 1 sp 2 error 6 in {quote}"),
        json!({"_TRANSPORT": "syslog", "SYSLOG_IDENTIFIER": "ann", "MESSAGE": quote}).to_string(),
    ]);
    assert_eq!(
        (answer.text("/verdict"), answer.list("/events").len()),
        ("healthy", 0)
    );
    assert_mentions(answer.text("/notes/0"), &["3 lines not counted"]);
}

#[test]
fn the_journals_json_may_be_spread_over_lines() {
    let entry = json!({"__REALTIME_TIMESTAMP": "1741947630000000", "_HOSTNAME": "n1", "MESSAGE": xid(1, 13)});
    let many = vec![entry.clone(); 2000];
    let desk = Desk::new();
    for text in [
        format!("{entry:#}\n").repeat(2000),
        format!("{:#}", json!(many)),
        format!("\x1e{entry}\n").repeat(2000),
    ] {
        desk.write("journal", text);
        let answer = desk.ask("scan journal");
        assert_eq!(
            fields(answer.list("/events"), &["time", "host", "count"]),
            json!([[TIME, "n1", 2000]])
        );
    }
}
