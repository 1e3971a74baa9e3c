//! The logs of many hosts in one file, as the tools that collect them print it.

use serde_json::json;

use crate::desk::{Desk, assert_mentions, fields, roots, text, xid};

const TIME: &str = "2025-03-14T10:20:30Z";
const RULE: &str = "---------------";

fn scan_text(text: &str) -> rig::Answer {
    let desk = Desk::new();
    desk.write("saved", text);
    desk.ask("scan saved")
}

fn dmesg(code: u32) -> String {
    format!("[Fri Mar 14 10:20:30 2025] {}", xid(1, code))
}

/// `form` saves one host's Xid. Two hosts with the same one at the same time must stay apart.
#[track_caller]
fn assert_kept_apart(header: &str, form: impl Fn(&str, u32) -> String) {
    let saved = [
        header.into(),
        form("n1", 48),
        form("n2", 48),
        form("n3", 79),
    ]
    .join("\n");
    let answer = scan_text(saved.trim_start());
    let events = fields(answer.list("/events"), &["host", "code", "time", "count"]);
    let expected = json!([
        ["n1", 48, TIME, 1],
        ["n2", 48, TIME, 1],
        ["n3", 79, TIME, 1]
    ]);
    assert_eq!(events, expected, "{saved}");
    assert_eq!(answer["notes"], json!([]), "{saved}");
}

#[test]
fn a_host_may_be_named_above_its_lines() {
    for heading in [
        &format!("{RULE}\nHOST\n{RULE}"),
        &format!("-{RULE}\r\nHOST.example.org\r\n-{RULE}\r"),
        "HOST | CHANGED | rc=0 >>",
        "\x1b[0;33mHOST | CHANGED | rc=0 >>\x1b[0m",
        "[1] 10:30:00 [SUCCESS] root@HOST:22",
        "==> HOST <==",
        "=== HOST ===",
        "### node HOST",
        "HOST:",
        "HOST",
    ] {
        assert_kept_apart("$ collect dmesg", |host, code| {
            let routine = "[Fri Mar 14 10:20:29 2025] eth0: link up";
            format!(
                "{}\n{routine}\n{}",
                heading.replace("HOST", host),
                dmesg(code)
            )
        });
    }
}

#[test]
fn ansible_may_quote_the_lines_or_put_them_on_one() {
    let lines = |code| [dmesg(code).replace("NVRM", "eth0"), dmesg(code)];
    assert_kept_apart("", |host, code| {
        format!(
            "{host} | CHANGED | rc=0 | (stdout) {}",
            lines(code).join(r"\n")
        )
    });
    assert_kept_apart("TASK [debug] ****", |host, code| {
        let result = json!({"stdout": lines(code).join("\n"), "stdout_lines": lines(code)});
        format!("ok: [{host}] => {:#}", json!({"result": result}))
    });
}

#[test]
fn hosts_that_clush_found_alike_each_have_the_incident() {
    let above = format!("{RULE}\nn[1-2],login (3)\n{RULE}\n{}", dmesg(48));
    let before = format!("n[1-2],login: {}", dmesg(48));
    for saved in [above.replace('\n', "\r"), above, before] {
        assert_eq!(roots(&scan_text(&saved)), ["login 48", "n1 48", "n2 48"]);
    }
}

#[test]
fn other_output_under_a_heading_names_no_host() {
    assert_kept_apart("", |host, code| {
        format!("{host} | CHANGED | rc=0 >>\nGPU0\n{RULE}\n{}", dmesg(code))
    });
}

#[test]
fn a_heading_holds_through_a_long_dmesg() {
    let routine = "[Fri Mar 14 10:20:29 2025] eth0: link up\n".repeat(4000);
    assert_kept_apart("", |host, code| {
        format!("{RULE}\n{host}\n{RULE}\n{routine}{}", dmesg(code))
    });
}

#[test]
fn a_collectors_records_give_the_host_and_the_time() {
    for record in [
        r#"{"host":"HOST","talos-time":"TIME","facility":"kern","msg":"XID"}"#,
        r#"{"@timestamp":"TIME","host":{"name":"HOST"},"message":"[  812.500000] XID"}"#,
        r#"{"host":"HOST","ident":"kernel","message":"XID","date":1741947630.0}"#,
        r#"{"node":"HOST","ts":"1741947630000000000","line":"XID"}"#,
        r#"{"host":"relay","time":"2025-04-01T00:00:00Z","message":"TIME HOST kernel: XID"}"#,
        r#"{"hits":{"hits":[{"_source":{"hostname":"HOST","timestamp":1741947630000,"message":"XID"}}]}}"#,
        r#"time=TIME host=HOST level=warn msg="XID""#,
    ] {
        let filled = |host: &str, code| {
            let record = record.replace("HOST", host).replace("TIME", TIME);
            record.replace("XID", &xid(1, code))
        };
        assert_kept_apart("", filled);
        if record.starts_with('{') {
            assert_kept_apart("", |host, code| {
                format!(
                    "{:#}",
                    filled(host, code).parse::<serde_json::Value>().unwrap()
                )
            });
        }
    }
    for separator in [",", ";", "\t"] {
        assert_kept_apart(
            &["Message", "host.name", "@timestamp"].join(separator),
            |host, code| [&format!("\"{}\"", xid(1, code)), host, TIME].join(separator),
        );
    }
}

#[test]
fn the_files_that_grep_names_are_kept_apart() {
    let desk = Desk::new();
    let found = ["n1.txt:7:", "n1.txt:9:", "n2.txt:7:"].map(|place| place.to_owned() + &dmesg(79));
    desk.write_lines("found", &found);
    let words = ["(n1.txt)", "(n2.txt)", "2 incidents", "2 nodes"];
    assert_mentions(&desk.run("scan found").stdout, &words);
}

#[test]
fn hosts_that_cannot_be_told_apart_get_a_note() {
    let hostless = json!({"machine": "n1", "time": TIME, "msg": xid(1, 79)}).to_string();
    let joined = text(&[dmesg(48).replace("10:20", "11:20"), dmesg(79)]);
    for (saved, note) in [
        (hostless, "no field named `host`"),
        (joined, "several hosts"),
    ] {
        assert_mentions(scan_text(&saved).text("/notes/0"), &[note]);
    }
}
