use rig::write_file;

use crate::controller::Controller;
use crate::{admits, assert_says, node, suffer};

#[test]
fn it_needs_no_controller_and_covers_what_no_hook_has_read_yet() {
    let node = node();
    suffer(&node, 0, 64);
    node.later(60);
    node.xid(1, 119);

    let calls = node.slurm_calls();
    assert_says(&node.run(&["clear"]).success(), "n1: cleared 2 holds");
    assert_eq!(node.slurm_calls(), calls);
    assert!(admits(&node));
    assert_eq!(node.run(&["clear"]).success(), "n1: cleared 0 holds");
}

#[test]
fn the_health_check_then_resumes_the_node() {
    let node = node();
    let controller = Controller::start(&node);
    suffer(&node, 0, 64);
    assert_eq!(node.ask(&["clear"])["awaits_resume"], true);
    node.healthcheck().success();
    assert_eq!(controller.reason(), None);
}

#[test]
fn a_fault_that_can_still_be_read_is_held_again_and_never_resumed() {
    let node = node();
    let controller = Controller::start(&node);
    node.links_down(0, [0]);
    node.healthcheck().success();
    node.run(&["clear", "--baseline"]).success();
    node.healthcheck().success();

    assert_says(&controller.reason().unwrap(), "link 0 down");
    assert!(!node.slurm_calls().join("\n").contains("resume"));
}

#[test]
fn only_the_baseline_option_accepts_a_gpu_that_was_taken_out() {
    let node = node();
    node.unplug(7);
    assert!(!admits(&node));
    node.run(&["clear"]).success();
    assert!(!admits(&node));
    node.run(&["clear", "--baseline"]).success();
    assert!(admits(&node));
}

#[test]
fn it_fails_where_nothing_can_be_saved() {
    let node = node();
    for dir in [node.state_dir(), node.root().join("run")] {
        std::fs::remove_dir_all(&dir).unwrap();
        write_file(dir, "a file is in the way");
    }
    assert_eq!(node.run(&["clear"]).code, 2);
}
