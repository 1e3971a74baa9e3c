//! Trouble on the node itself, with simulated GPUs: no fault may be lost, and no healthy node drained.
//!
//! Outages of Slurm's daemons are in `tests/slurm`.

mod clock;
mod disk;
mod journal;
mod kills;
mod probes;
mod syslog;

use std::process::{Command, Stdio};

use rig::{Board, Job, Node};

/// An Xid that only the log shows: NVML goes on reporting a healthy GPU, so a lost record is a lost fault.
const UNCONTAINED_ERROR: u32 = 95;

/// A node that has run job 1, and so has a state and a history.
fn used_node() -> Node {
    let node = Node::new(Board::H100);
    node.run_job(&Job::new(1).exit(0), || ()).success();
    node
}

/// `command`, with its environment, as started by another program such as `strace`.
fn under(wrapper: &[&str], command: &Command) -> Command {
    let environment = command
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let mut wrapped = Command::new(wrapper[0]);
    wrapped
        .args(&wrapper[1..])
        .arg(command.get_program())
        .args(command.get_args())
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .envs(environment)
        .stdin(Stdio::null());
    wrapped
}

#[track_caller]
fn assert_turns_jobs_away(node: &Node, why: &str) {
    let prolog = node.prolog(&Job::new(900));
    assert_eq!(prolog.code, 1, "{prolog}");
    assert!(prolog.stderr.contains(why), "{prolog}");
}
