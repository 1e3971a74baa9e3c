//! One machine's logs, which tell of each error several times.

use serde_json::json;

use crate::desk::{Desk, fields, roots, xid};

/// The day in March and the Xid.
const ERRORS: [(u32, u32); 3] = [(3, 48), (14, 31), (25, 79)];

fn log(errors: &[(u32, u32)], prefix: impl Fn(u32) -> String) -> String {
    let line = |&(day, code): &(u32, u32)| format!("{} {}\n", prefix(day), xid(1, code));
    errors.iter().map(line).collect()
}

fn syslog(host: &str, errors: &[(u32, u32)]) -> String {
    log(errors, |day| {
        format!("2025-03-{day:02}T10:00:00.250000+08:00 {host} kernel:")
    })
}

/// The kernel's clock gains two seconds a day.
fn dmesg() -> String {
    log(&ERRORS, |day| format!("[{}.500000]", day * 86_402))
}

fn dmesg_with_dates() -> String {
    log(&ERRORS, |day| {
        format!("[Mon Mar {day:2} 10:01:{:02} 2025]", day * 2)
    })
}

fn write_sosreport(desk: &Desk, host: &str) {
    let journal = log(&ERRORS, |day| {
        format!("2025 Mar {day:02} 10:00:00 {host} kernel:")
    });
    for (name, contents) in [
        ("var/log/messages", syslog(host, &ERRORS)),
        ("dmesg", dmesg()),
        ("sos_commands/kernel/dmesg", dmesg()),
        ("sos_commands/kernel/dmesg_-T", dmesg_with_dates()),
        ("sos_commands/logs/journalctl_--no-pager", journal),
        (
            "sos_commands/logs/journalctl_-o_cat",
            log(&ERRORS, |_| String::new()),
        ),
    ] {
        desk.write(&format!("saved/sosreport-{host}/{name}"), contents);
    }
}

#[test]
fn each_sosreport_counts_its_incidents_once() {
    let desk = Desk::new();
    write_sosreport(&desk, "n1");
    write_sosreport(&desk, "n2");
    let answer = desk.ask("scan saved");
    assert_eq!(
        roots(&answer),
        ["n1 48", "n2 48", "n1 31", "n2 31", "n1 79", "n2 79"]
    );
    assert!(
        answer
            .list("/events")
            .iter()
            .all(|event| event["count"] == 1)
    );
}

#[test]
fn foreign_files_stop_nothing_and_share_one_note() {
    let desk = Desk::new();
    write_sosreport(&desk, "n1");
    desk.write("saved/sos_reports/sos.json", "[".repeat(2 << 20));
    desk.write("saved/sos_logs/sos.log", "x".repeat(2 << 20));
    desk.write("saved/boot/initrd.gz", b"\x1f\x8b\x08\0\0\0\0");
    for number in 0..20 {
        desk.write(&format!("saved/proc/{number}"), "1\n");
    }
    let answer = desk.ask("scan saved");
    assert_eq!(roots(&answer), ["n1 48", "n1 31", "n1 79"]);
    let notes = [
        "saved/boot/initrd.gz: not read: the compressed data is cut off",
        "saved/sos_logs/sos.log: not read: a line is longer than 1 MB",
        "21 files hold no kernel messages",
    ];
    assert_eq!(answer["notes"], json!(notes));
}

#[test]
fn an_error_that_only_dmesg_kept_gets_its_host_and_time_from_the_others() {
    for (kept, dump) in [(&ERRORS[1..], dmesg()), (&ERRORS[..2], dmesg_with_dates())] {
        let desk = Desk::new();
        desk.write("log/messages", syslog("n1", kept));
        desk.write("log/dmesg.txt", dump);
        let answer = desk.ask("scan log");
        assert_eq!(roots(&answer), ["n1 48", "n1 31", "n1 79"]);
        for (event, (day, _)) in answer.list("/events").iter().zip(ERRORS) {
            let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
            let logged = format!("2025-03-{day:02}T02:00:00Z").parse().unwrap();
            assert!(time.duration_since(logged).as_secs().abs() < 60, "{time}");
        }
    }
}

#[test]
fn two_dumps_of_one_boot_count_once_with_no_syslog_to_name_the_host() {
    let desk = Desk::new();
    desk.write("log/dmesg", dmesg());
    desk.write("log/dmesg.0", dmesg().lines().next().unwrap());
    let events = fields(desk.ask("scan log").list("/events"), &["code", "count"]);
    assert_eq!(events, json!([[48, 1], [31, 1], [79, 1]]));
}

#[test]
fn the_same_errors_on_other_machines_are_not_copies() {
    let desk = Desk::new();
    desk.write("log/messages", syslog("n1", &ERRORS));
    for name in ["dmesg.n2", "n3.txt", "n4/dmesg"] {
        desk.write(&format!("log/{name}"), dmesg());
    }
    assert_eq!(desk.ask("scan log").list("/incidents").len(), 12);
}

#[test]
fn the_same_error_some_hours_later_in_another_style_is_not_a_copy() {
    let desk = Desk::new();
    desk.write("log/messages.1", syslog("n1", &ERRORS[..1]));
    desk.write(
        "log/messages",
        format!("2025 Mar  3 14:07:31 n1 kernel: {}", xid(1, 48)),
    );
    assert_eq!(roots(&desk.ask("scan log")), ["n1 48", "n1 48"]);
}
