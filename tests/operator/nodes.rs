//! `gpuvet nodes` on a login node, with tables in place of Slurm.

use rig::{Board, Node, gpuvet, run, write_file};
use serde_json::{Value, json};

use crate::assert_says;

const FELL: &str = "gpuvet: Xid 79 GPU3 fell off the bus (0000:4c:00), needs reboot";
const HOT: &str = "gpuvet: warning: thermal GPU1 is slowed [since=2026-03-01T00:00:00Z]";

/// Each node's name, partition, reason and comment.
#[rustfmt::skip]
const CLUSTER: [[&str; 4]; 12] = [
    ["g01", "a", "", ""],
    ["g02", "a", "", HOT],
    ["g02", "b", "", HOT],
    ["g03", "a", FELL, ""],
    ["g04", "a", "gpuvet: Xid 79 GPU5 fell off the bus (0000:9d:00), needs reboot", ""],
    ["g05", "b", "gpuvet: ECC GPU0 SRAM error threshold exceeded (0000:18:00), needs service : Not responding", ""],
    ["g06", "b", "gpuvet: remap GPU0 pending, third time in a day, needs service, then gpuvet clear", HOT],
    ["g07", "b", "fan | \x1b[2J", "rack\n7; gpuvet: held: NVLink GPU2 link 5 down, needs reset [since=2026-03-01T00:00:00Z]"],
    ["g08", "b", "", "gpuvet: would-drain: driver hangs, needs reboot, inferred [since=2026-03-01T00:00:00Z new=1]"],
    ["g09", "b", "power supply", "gpuvet: ask Ops"],
    // Repaired and resumed since its last health check.
    ["g10", "b", "", "gpuvet: drained: remap GPU0 failed, needs service [since=2026-03-01T00:00:00Z rma]"],
    ["g11", "b", "vendor's ticket", "gpuvet: drained: remap GPU0 failed, needs service [since=2026-03-01T00:00:00Z rma]"],
];

fn login() -> Node {
    let login = Node::new(Board::NoGpu);
    let row = |[name, partition, reason, comment]: [&str; 4]| {
        let state = if reason.is_empty() {
            "idle"
        } else {
            "idle+drain"
        };
        let cells = [name, partition, state, "60", reason, comment, "(null)"];
        cells.join("\x1f") + "\x1f\x1e\n"
    };
    prints(&login, "sinfo", &CLUSTER.map(row).concat());
    login
}

fn prints(login: &Node, command: &str, text: &str) {
    let file = login.dir().join(command);
    write_file(&file, text);
    login.stub(command, &format!("cat {file:?}"));
}

/// Each drain's node, the days since its start and its end, and its reason.
fn had_drains(login: &Node, drains: &[(&str, i64, i64, &str)]) {
    let now = jiff::Timestamp::now().as_second();
    let ago = |days| now - days * 86_400;
    let row = |&(node, start, end, why): &(&str, i64, i64, &str)| {
        format!("{node}|{}|{}|{why}\n", ago(start), ago(end))
    };
    let rows: String = drains.iter().map(row).collect();
    let table = format!("NodeName|TimeStart|TimeEnd|Reason\n{rows}");
    prints(login, "sacctmgr", &table);
}

fn list(login: &Node, options: &[&str], fields: &[&str]) -> Value {
    let answer = login.ask(&[&["nodes"], options].concat());
    let row = |node: &Value| Value::from_iter(fields.iter().map(|field| node[field].clone()));
    answer.list("/nodes").iter().map(row).collect()
}

#[test]
fn the_most_urgent_come_first_each_with_its_remedy_and_command() {
    let login = login();
    assert_eq!(
        list(&login, &[], &["name", "state", "remedy", "rma", "command"]),
        json!([
            ["g05", "drained", "service", true, "gpuvet bundle"],
            ["g06", "drained", "service", false, "gpuvet bundle"],
            ["g03", "drained", "reboot", false, "gpuvet repair"],
            ["g04", "drained", "reboot", false, "gpuvet repair"],
            ["g11", "held", "service", true, "gpuvet bundle"],
            ["g07", "held", "reset", false, "gpuvet repair"],
            ["g08", "would-drain", "reboot", false, "gpuvet status"],
            ["g02", "warning", null, false, "gpuvet check"],
        ])
    );
    let answer = login.ask(&["nodes"]);
    assert_eq!(answer["nodes"][0]["recent_drains"], Value::Null);
    assert_says(answer.text("/notes/0"), "accounting");
}

#[test]
fn no_bundle_is_suggested_for_a_node_that_is_only_not_ready() {
    let login = login();
    for fault in ["site ib: down", "busy GPU0 has a leftover process"] {
        let reason = format!("gpuvet: {fault}, needs service, inferred");
        let cells = ["g01", "a", "idle+drain", "60", &reason, "", ""];
        prints(&login, "sinfo", &(cells.join("\x1f") + "\x1f\x1e\n"));
        assert_eq!(list(&login, &[], &["command"]), json!([["gpuvet status"]]));
    }
}

#[test]
fn nodes_with_one_cause_share_a_row_and_foreign_text_is_escaped() {
    let login = login();
    let table = login.run(&["nodes"]).success();
    let row = |name| table.lines().find(|row| row.starts_with(name)).unwrap();
    assert_says(row("g[03-04]"), "Xid 79 fell off the bus, needs reboot");
    assert_says(row("g06"), "; also thermal GPU1 is slowed");
    assert_says(row("g07"), r#"; out for "fan | \u{1b}[2J""#);
    assert_says(
        &table,
        "Listed out of 11 nodes: 4 drained, 2 held, 1 would-drain",
    );
    assert!(login.slurm_calls().len() <= 3);
}

#[test]
fn filters_give_a_hostlist_and_a_misspelt_one_is_refused() {
    let login = login();
    for (options, hostlist) in [
        (&["--state", "Warning,would-drain"][..], "g[02,08]"),
        (&["--partition", "a"], "g[02-04]"),
        (&["--all", "-p", "a"], "g[01-04]"),
        (&["--rma"], "g[05,11]"),
        (&["--state", "out"], "g09"),
        (&["--state", "ok"], "g[01,10]"),
        (&["--rma", "-p", "a"], ""),
    ] {
        let outcome = login.run(&[&["nodes", "--hostlist"], options].concat());
        assert_eq!(outcome.stdout, format!("{hostlist}\n"), "{options:?}");
    }
    for options in [["--partition", "c"], ["--state", "ailing"]] {
        assert_eq!(login.run(&["nodes", options[0], options[1]]).code, 2);
    }
    login.stub("sinfo", "exit 1");
    let outcome = login.run(&["nodes", "--hostlist"]);
    assert_eq!((outcome.code, &*outcome.stdout), (2, ""));
}

#[test]
fn drains_that_touch_count_once_and_recent_ones_weigh_more() {
    let login = login();
    had_drains(
        &login,
        &[
            ("g03", 100, 99, FELL),
            ("g03", 90, 89, FELL),
            ("g03", 28, 27, FELL),
            ("g03", 27, 26, FELL),
            ("g01", 1, 0, FELL),
            ("g02", 1, 0, "fan swap"),
            (
                "g04",
                1,
                0,
                "gpuvet: site ib: down, needs service, inferred",
            ),
        ],
    );
    let fields = ["name", "recent_drains"];
    assert_eq!(
        list(&login, &["-p", "a"], &fields),
        json!([["g03", 1], ["g04", 1], ["g02", 0]])
    );
    assert_eq!(
        list(&login, &["--at-risk"], &fields),
        json!([["g01", 1], ["g03", 1]])
    );
    let riskiest = login.run(&["nodes", "--at-risk", "1", "--hostlist"]);
    assert_eq!(riskiest.success(), "g01");

    login.stub("sacctmgr", "exit 1");
    assert_eq!(login.run(&["nodes", "--at-risk"]).code, 2);
}

#[test]
fn status_answers_for_another_node_from_the_same_source() {
    let login = login();
    login.configure(&format!("paths.host-root = {:?}", login.root()));
    let status = |name| run(gpuvet(&["status", "--node", name, "--config"]).arg(login.config()));
    let held = status("g11").success();
    for words in [
        "g11: held (from Slurm",
        "remap GPU0 failed",
        "vendor's ticket",
        "gpuvet bundle, on g11",
    ] {
        assert_says(&held, words);
    }
    assert_says(&status("g01").success(), "has published nothing");
    let unknown = status("g99");
    assert_eq!(unknown.code, 2);
    assert_says(&unknown.stderr, "Slurm shows you no node g99");
}
