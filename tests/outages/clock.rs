//! A wall clock that jumps.

use rig::{Hook, Job, Node, Outcome, run};

use crate::{UNCONTAINED_ERROR, under, used_node};

const JUMPS: [&str; 2] = ["+400d", "-400d"];

fn hook_after(jump: &str, node: &Node, hook: Hook, job: &Job) -> Outcome {
    let faketime = ["faketime", "--exclude-monotonic", "-f", jump];
    run(&mut under(&faketime, &node.hook(hook, job)))
}

#[test]
fn a_jump_during_a_job_changes_neither_the_verdict_nor_the_hold() {
    for jump in JUMPS {
        let (node, job) = (used_node(), Job::new(2).exit(1));
        node.prolog(&job).success();
        node.later(60);
        node.xid(0, UNCONTAINED_ERROR);
        assert_eq!(hook_after(jump, &node, Hook::Epilog, &job).code, 1);
        assert_eq!(node.ask(&["job", "2"])["cause"], "hardware");
        for jump in JUMPS {
            assert_eq!(hook_after(jump, &node, Hook::Prolog, &Job::new(3)).code, 1);
        }
    }
}

#[test]
fn a_jump_revives_no_fault_that_was_cleared() {
    let node = used_node();
    node.xid(0, UNCONTAINED_ERROR);
    node.healthcheck();
    node.run(&["clear"]).success();
    for jump in JUMPS {
        let prolog = hook_after(jump, &node, Hook::Prolog, &Job::new(2));
        assert!(prolog.is_silent_success(), "{prolog}");
    }
}

#[test]
fn a_clock_set_back_does_not_prolong_a_pause() {
    let node = used_node();
    node.run(&["pause", "--for", "1h"]).success();
    node.edit(|scenario| scenario.gpus[0].remaps().pending = true);
    assert_eq!(
        hook_after("-400d", &node, Hook::Prolog, &Job::new(2)).code,
        0
    );
    node.later(3601);
    assert_eq!(
        hook_after("-400d", &node, Hook::Prolog, &Job::new(3)).code,
        1
    );
}

#[test]
fn a_clock_set_forward_ends_a_pause_early() {
    let node = used_node();
    node.run(&["pause", "--for", "1h"]).success();
    node.edit(|scenario| scenario.gpus[0].remaps().pending = true);
    assert_eq!(
        hook_after("+400d", &node, Hook::Prolog, &Job::new(2)).code,
        1
    );
}
