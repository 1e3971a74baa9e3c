//! A hook killed at any instant.
//!
//! What a kill leaves behind depends only on which of the calls below had been made, so strace kills the
//! hook on its way into each of them in turn.

use rig::{Hook, Job, Node, run};

use crate::{UNCONTAINED_ERROR, assert_turns_jobs_away, under, used_node};

const CALLS_WITH_AN_EFFECT: [&str; 8] = [
    "flock",
    "ftruncate",
    "write",
    "fdatasync",
    "fsync",
    "/^rename",
    "/^unlink",
    "/^(clone3?|vfork)$",
];
const KILLED: i32 = 128 + 9;

/// Returns how many ways there were to kill the hook.
fn kill_everywhere(hook: Hook, prepare: fn(&Node), inspect: fn(&Node)) -> usize {
    let is_killed_at = |call: &str, occurrence: u32| {
        let node = used_node();
        prepare(&node);
        let injection = format!("inject={call}:signal=KILL:when={occurrence}");
        let strace = ["strace", "-o", "/dev/null", "-e", &injection];
        let outcome = run(&mut under(&strace, &node.hook(hook, &Job::new(2).exit(1))));

        println!("{injection}: {outcome}");
        inspect(&node);
        outcome.code == KILLED
    };
    let kills_in = |call| (1..).take_while(|n| is_killed_at(call, *n)).count();
    CALLS_WITH_AN_EFFECT.into_iter().map(kills_in).sum()
}

#[test]
fn a_killed_epilog_loses_neither_the_fault_nor_the_verdict() {
    let kills = kill_everywhere(
        Hook::Epilog,
        |node| {
            node.prolog(&Job::new(2)).success();
            node.later(60);
            node.xid(1, UNCONTAINED_ERROR);
        },
        |node| {
            assert_turns_jobs_away(node, "Xid 95 GPU1");
            assert_eq!(node.ask(&["job", "2"])["cause"], "hardware");
        },
    );
    assert!(kills > 10, "only {kills} kills landed");
}

#[test]
fn a_killed_health_check_loses_no_fault() {
    let kills = kill_everywhere(
        Hook::Healthcheck,
        |node| node.xid(6, UNCONTAINED_ERROR),
        |node| assert_turns_jobs_away(node, "Xid 95 GPU6"),
    );
    assert!(kills > 10, "only {kills} kills landed");
}

#[test]
fn a_killed_prolog_leaves_a_healthy_node_healthy() {
    let kills = kill_everywhere(
        Hook::Prolog,
        |_| (),
        |node| {
            let next = node.prolog(&Job::new(3));
            assert!(next.is_silent_success(), "{next}");
            assert_eq!(node.slurm_calls(), [""; 0]);
        },
    );
    assert!(kills > 4, "only {kills} kills landed");
}
