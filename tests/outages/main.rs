//! Trouble on the node itself, with simulated GPUs: no fault may be lost, and no healthy node drained.
//!
//! Outages of Slurm's daemons are in `tests/slurm`.

mod clock;
mod disk;
mod journal;
mod kills;
mod probes;
mod rollback;
mod syslog;

use rig::{Board, Job, Node, under};

/// An Xid that only the log shows: NVML goes on reporting a healthy GPU, so a lost record is a lost fault.
const UNCONTAINED_ERROR: u32 = 95;

/// A node that has run job 1, and so has a state and a history.
fn used_node() -> Node {
    let node = Node::new(Board::H100);
    node.run_job(&Job::new(1).exit(0), || ()).success();
    node
}

#[track_caller]
fn assert_turns_jobs_away(node: &Node, why: &str) {
    let prolog = node.prolog(&Job::new(900));
    assert_eq!(prolog.code, 1, "{prolog}");
    assert!(prolog.stderr.contains(why), "{prolog}");
}
