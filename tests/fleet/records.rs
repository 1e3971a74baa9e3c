//! Reports from what gpuvet's own hooks wrote on a node with simulated GPUs.

use std::os::unix::net::UnixDatagram;

use rig::{Answer, Board, Job, Node};
use serde_json::json;

use crate::desk::{Desk, assert_mentions, fields};

fn kill_a_job(node: &Node) {
    node.prolog(&Job::new(7)).success();
    node.xid(3, 79);
    node.epilog(&Job::new(7).exit(1));
}

/// As a syslog daemon would save them.
fn saved(syslog: &UnixDatagram) -> Vec<String> {
    syslog.set_nonblocking(true).unwrap();
    let mut buffer = [0; 4096];
    let receive = || {
        let length = syslog.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).replacen(" gpuvet[", " n1 gpuvet[", 1))
    };
    std::iter::from_fn(receive).collect()
}

fn report(desk: &Desk, logs: &str) -> Answer {
    desk.ask(&format!(
        "report --logs {logs} --gpus 8 --gpus-per-node 8 --since 2020-01-01 --until 2100-01-01"
    ))
}

#[test]
fn history_and_syslog_tell_the_same_story_and_count_once_together() {
    let (node, desk) = (Node::new(Board::H100), Desk::new());
    let syslog = node.syslog();
    kill_a_job(&node);
    node.run(&["clear"]).success();
    desk.write_lines("syslog", &saved(&syslog));

    let history = node.state_dir().display().to_string();
    for logs in ["syslog", &history, &format!("syslog {history}")] {
        let report = report(&desk, logs);
        assert_eq!(
            fields(report.list("/xids"), &["code", "count", "jobs_blamed"]),
            json!([[79, 1, 1]]),
            "{report}"
        );
        assert_eq!(report["verdicts"]["hardware"], 1);
        assert_eq!(
            fields(report.list("/lemons/gpus"), &["name", "faults"]),
            json!([[node.uuid(3), 1]])
        );
        assert_eq!(
            fields(&[report["downtime"].clone()], &["drains", "unrepaired"]),
            json!([[1, 0]])
        );
        assert!(!report["notes"].to_string().contains("garbled"), "{report}");
    }
}

#[test]
fn a_dry_run_shows_what_would_have_been_drained_and_no_downtime() {
    let node = Node::new(Board::H100).with_config("mode = 'dry-run'");
    kill_a_job(&node);
    let report = report(&Desk::new(), &node.state_dir().display().to_string());
    assert_eq!(
        report["would_drain"]["dry_run"],
        json!({"drains": 1, "nodes": ["n1"]})
    );
    assert!(report["downtime"].is_null());
}

#[test]
fn history_and_syslog_give_a_dry_runs_reason_and_its_case_for_the_vendor() {
    let node = Node::new(Board::H100).with_config("mode = 'dry-run'");
    let (syslog, desk) = (node.syslog(), Desk::new());
    node.edit(|scenario| scenario.gpus[3].remaps().failed = true);
    node.prolog(&Job::new(7)).success();
    desk.write_lines("syslog", &saved(&syslog));
    for logs in ["syslog", &node.state_dir().display().to_string()] {
        let report = report(&desk, logs);
        let reason = report["would_drain"]["nodes"][0]["reasons"][0].to_string();
        assert_mentions(&reason, &["remap GPU3 failed", "needs service"]);
        assert_eq!(fields(report.list("/vendor"), &["node"]), json!([["n1"]]));
    }
}
