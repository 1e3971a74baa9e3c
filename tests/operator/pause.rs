use rig::until;

use crate::controller::Controller;
use crate::{admits, assert_says, node, suffer};

#[test]
fn faults_are_recorded_and_drain_nothing_until_the_time_is_up() {
    let node = node();
    let controller = Controller::start(&node);
    assert_says(
        &node.run(&["pause", "--for", "2h"]).success(),
        "paused until",
    );
    node.links_down(0, [0]);
    assert!(admits(&node));
    assert!(node.slurm_calls().is_empty());
    assert_says(&node.run(&["status"]).success(), "would hold");

    node.later(2 * 3600 + 1);
    assert!(!admits(&node));
    assert_says(&controller.reason().unwrap(), "link 0 down");
}

#[test]
fn it_outlasts_a_reboot_and_what_the_work_logged_is_forgiven() {
    let node = node();
    node.run(&["pause", "--for", "2 Hours"]).success();
    node.boot_ago(600);
    suffer(&node, 0, 119);
    node.xid(1, 79);
    assert_eq!(node.run(&["pause", "--end"]).success(), "n1: not paused");
    assert!(admits(&node));

    suffer(&node, 0, 119);
    assert!(!admits(&node));
}

#[test]
fn a_fault_from_before_the_pause_is_still_held_after_it() {
    let node = node();
    node.xid(0, 119);
    node.run(&["pause", "--for", "1h"]).success();
    assert!(admits(&node));
    node.run(&["pause", "--end"]).success();
    assert!(!admits(&node));
}

#[test]
fn status_sees_it_end_although_no_hook_runs() {
    let node = node();
    node.run(&["pause", "--for", "1ms"]).success();
    until("the pause is over", || {
        node.ask(&["status"])["mode"] == "enforce"
    });
}

#[test]
fn it_needs_one_length_with_a_unit() {
    let node = node();
    let refusals: [(&[&str], &str); 3] = [
        (&["pause"], "--for"),
        (&["pause", "--for", "30"], "such as 30s"),
        (&["pause", "--for", "1h", "--end"], "cannot be used with"),
    ];
    for (arguments, words) in refusals {
        let outcome = node.run(arguments);
        assert_eq!(outcome.code, 2);
        assert_says(&outcome.stderr, words);
    }
}
