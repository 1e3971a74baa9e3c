//! The budget for inferred drains. A GPU that only the baseline misses is an inference.

use rig::Node;

use crate::controller::Controller;
use crate::{admits, assert_says, events, node, suffer};

fn suspect_among(others_hung: usize) -> (Node, Controller) {
    let node = node().with_config("drain.budget = 2");
    let controller = Controller::start(&node);
    controller.others_hung(others_hung, 5);
    node.unplug(7);
    (node, controller)
}

#[test]
fn within_the_budget_a_guess_drains_and_says_that_it_is_one() {
    let (node, controller) = suspect_among(1);
    assert!(!admits(&node));
    assert!(controller.reason().unwrap().ends_with(", inferred"));
}

#[test]
fn past_the_budget_it_raises_one_alarm_and_drains_once_the_hour_is_over() {
    let (node, controller) = suspect_among(2);
    assert!(admits(&node) && admits(&node));
    assert_eq!(controller.reason(), None);
    assert_eq!(events(&node), ["held", "storm"]);
    assert_says(
        &node.run(&["status"]).success(),
        "until drain.budget has room",
    );

    controller.others_hung(2, 61);
    assert!(!admits(&node));
    assert_says(&controller.reason().unwrap(), "gpuvet: missing GPU7");
}

#[test]
fn a_certain_fault_drains_in_any_storm() {
    let (node, controller) = suspect_among(50);
    assert!(admits(&node));
    suffer(&node, 0, 79);
    assert_says(&controller.reason().unwrap(), "gpuvet: Xid 79 GPU0");
    assert!(!admits(&node));
}

#[test]
fn if_the_count_cannot_be_had_the_node_drains() {
    let (node, controller) = suspect_among(50);
    controller.stop_listing_the_cluster();
    assert!(!admits(&node));
    assert!(controller.reason().is_some());
}
