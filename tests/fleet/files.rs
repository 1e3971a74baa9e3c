//! The same log, however it is packed and handed over.

use std::fs::File;
use std::process::Command;

use niffler::Format;
use serde_json::json;

use crate::desk::{COMPRESSIONS, Desk, assert_mentions, fields, logged, packed, text, xid};

fn log(day: u8, code: u32) -> String {
    let time = format!("{day:02}T10:00:00");
    text(&[
        logged(&time, "n1", "eth0: link up"),
        logged(&time, "n1", &xid(1, code)),
    ])
}

#[test]
fn packing_and_line_ends_make_no_difference() {
    let desk = Desk::new();
    let plain = log(1, 31) + &log(2, 79);
    desk.write("plain", &plain);
    let expected = desk.ask("scan plain");
    assert_eq!(expected.list("/events").len(), 2);

    let wide = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let joined = |format| [packed(&log(1, 31), format), packed(&log(2, 79), format)].concat();
    let compressed = COMPRESSIONS.map(|format| ("two-files-joined", joined(format)));
    for (name, contents) in compressed.into_iter().chain([
        ("crlf", plain.replace('\n', "\r\n").into_bytes()),
        ("cr", plain.replace('\n', "\r").into_bytes()),
        ("bom", format!("\u{feff}{plain}").into_bytes()),
        ("pasted", plain.replace(' ', "\u{a0}").into_bytes()),
        ("utf-16", wide),
        ("no-last-newline", plain.trim_end().into()),
        (
            "zeros-after-a-crash",
            format!("{}\0\0\0\0{}", log(1, 31), log(2, 79)).into_bytes(),
        ),
    ]) {
        desk.write(name, contents);
        assert_eq!(desk.ask(&format!("scan {name}")), expected, "{name}");
        let piped = rig::run(
            desk.command("scan - --json")
                .stdin(File::open(desk.path(name)).unwrap()),
        );
        assert_eq!(piped.answer(), expected, "{name}");
    }
}

#[test]
fn a_directory_of_rotated_logs_is_read_in_order_of_time_and_without_doubles() {
    let desk = Desk::new();
    desk.write("log/kern.log", log(3, 79));
    desk.write("log/syslog", log(3, 79));
    desk.write("log/kern.log.1.zst", packed(&log(2, 48), Format::Zstd));
    desk.write("log/old/kern.log.2.xz", packed(&log(1, 31), Format::Xz));
    desk.write("log/kern.log.3", "");
    desk.write("log/wtmp", [0, 1, 2, 0]);
    let answer = desk.ask("scan log");
    assert_eq!(
        fields(answer.list("/events"), &["code", "count"]),
        json!([[31, 1], [48, 1], [79, 1]])
    );
    assert_eq!(
        answer["notes"],
        json!([
            "log/kern.log.3: no kernel messages",
            "log/wtmp: skipped, as it is not text"
        ])
    );
}

#[test]
fn no_line_is_lost_between_the_blocks_of_a_long_file() {
    let desk = Desk::new();
    desk.write("long", log(1, 13).repeat(5000));
    assert_eq!(desk.ask("scan long")["events"][0]["count"], 5000);
}

#[test]
fn only_a_terminal_gets_a_progress_bar() {
    let desk = Desk::new();
    desk.write("kern.log", log(1, 31));
    assert_eq!(desk.run("scan kern.log").stderr, "");

    let mut terminal = Command::new("script");
    terminal.args([
        "--quiet",
        "--command",
        r#""$GPUVET" scan kern.log"#,
        "/dev/null",
    ]);
    terminal
        .current_dir(desk.path(""))
        .stdin(std::process::Stdio::null());
    terminal
        .env("TERM", "xterm")
        .env("GPUVET", rig::built("gpuvet"))
        .env("GPUVET_CONFIG", "gpuvet.toml");
    assert_mentions(&rig::run(&mut terminal).stdout, &[" left", "Xid 31"]);
}

#[test]
fn a_line_from_before_the_clock_was_set_does_not_stretch_the_period() {
    let desk = Desk::new();
    let command = "report --logs kern.log --gpus 8 --until 2025-04-01";
    let since = |first_line: &str| {
        let boot = logged("01T08:00:00", "n1", "eth0: link up");
        desk.write("kern.log", format!("{first_line}\n{boot}\n{}", log(2, 79)));
        desk.ask(command)["since"].clone()
    };
    for unset in [
        "1970-01-01T00:00:05Z",
        "2000-01-01T00:00:05Z",
        "Jan  1 00:00:05",
    ] {
        let line = format!("{unset} n1 kernel: Linux version 6.1.0");
        assert_eq!(since(&line), "2025-03-01T08:00:00Z", "{unset}");
    }
}
