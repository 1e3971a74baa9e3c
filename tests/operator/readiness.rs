//! What becomes of the holds of `site`, `settings` and `processes`: the budget, repairs and a rollback.

use std::fs;

use rig::{Node, sim, write_file};
use serde_json::Value;

use crate::controller::Controller;
use crate::{admits, assert_says, node, suffer};

/// A node whose site check fails until the file `up` exists.
fn failing() -> (Node, Controller) {
    let node = node();
    let controller = Controller::start(&node);
    let body = format!("echo down; [ -e {:?}/up ] || exit 2", node.dir());
    let (check, reset) = (node.script("ib", &body), node.reset_command());
    node.configure(&format!(
        "checks.site.ib.command = [{check:?}]\nrepair.reset-command = [{reset:?}]\ndrain.budget = 2"
    ));
    (node, controller)
}

#[test]
fn a_site_check_is_under_the_budget_and_its_node_is_resumed() {
    let (node, controller) = failing();
    controller.others_hung(2, 5);
    assert!(admits(&node));
    controller.others_hung(2, 61);
    assert!(!admits(&node));
    assert_says(&controller.reason().unwrap(), "gpuvet: site ib: down");

    write_file(node.dir().join("up"), "");
    node.healthcheck().success();
    assert_eq!(controller.reason(), None);
}

#[test]
fn it_neither_starts_nor_blocks_a_repair_and_outlasts_one() {
    let (node, controller) = failing();
    node.run(&["repair"]);
    assert_eq!(node.resets(), 0);

    suffer(&node, 0, 119);
    assert_says(&controller.reason().unwrap(), "Xid 119");
    node.run(&["repair"]);
    assert_eq!((node.resets(), controller.reboots()), (1, 0));
    assert_eq!(
        controller.reason().unwrap(),
        "gpuvet: site ib: down, needs service, inferred"
    );
}

#[test]
fn each_is_saved_as_a_hold_that_the_first_release_keeps() {
    let (node, _controller) = failing();
    node.configure("processes.leftover = 'drain'\nexpect = { ecc = true, driver = '570' }");
    node.edit(|scenario| {
        scenario.gpus[0].ecc = Some(false);
        scenario.gpus[1].processes.push(sim::Process::new(77));
    });
    node.healthcheck().success();

    let saved = fs::read(node.state_dir().join("state.json")).unwrap();
    let saved: Value = serde_json::from_slice(&saved).unwrap();
    let holds = saved["state"]["holds"].as_array().unwrap();
    for hold in holds {
        assert_eq!(hold["symptom"]["signal"], "kernel-log");
        assert_eq!(hold["drain"]["evidence"], "event");
    }
    let true_names = holds.iter().map(|hold| &hold["symptom"]["true_signal"]);
    assert_eq!(
        true_names.collect::<Vec<_>>(),
        ["driver-version", "leftovers", "ecc-mode", "site"]
    );
}
