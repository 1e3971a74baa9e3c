//! What an administrator sees and does on one node: holds, `status`, `history`, `clear`, `pause`,
//! the storm budget and `drain.command`. The GPUs are simulated, and scripts stand in for Slurm.

mod bandwidth;
mod clear;
mod controller;
mod drain_command;
mod gpu_test;
mod history;
mod holds;
mod nodes;
mod notices;
mod pause;
mod predictions;
mod readiness;
mod repair;
mod retry;
mod status;
mod steps;
mod stopping;
mod storm;
mod verdicts;
mod watcher;

use std::sync::atomic::{AtomicU32, Ordering};

use rig::{Board, Job, Node};

/// A healthy node that gpuvet has seen once, and whose controller is down.
fn node() -> Node {
    let node = Node::new(Board::H100).with_config("timeouts.slurm = '60s'");
    node.healthcheck().success();
    node
}

/// Whether the prolog lets a new job start.
fn admits(node: &Node) -> bool {
    static NEXT_JOB: AtomicU32 = AtomicU32::new(1000);
    let outcome = node.prolog(&Job::new(NEXT_JOB.fetch_add(1, Ordering::Relaxed)));
    assert!(matches!(outcome.code, 0 | 1), "{outcome}");
    outcome.code == 0
}

/// A GPU logs an Xid, and the health check finds it.
fn suffer(node: &Node, gpu: usize, xid: u32) {
    node.later(60);
    node.xid(gpu, xid);
    node.healthcheck().success();
}

/// The kinds of entry in the history, oldest first.
fn events(node: &Node) -> Vec<String> {
    let history = node.ask(&["history"]);
    let entries = history.list("/entries").iter();
    let kinds = entries.filter_map(|entry| entry["event"].as_str());
    kinds.map(str::to_owned).collect()
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in:\n{text}");
}
