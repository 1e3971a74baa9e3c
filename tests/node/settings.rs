//! The `settings` check.

use rig::{Board, Call, Node, code};

use crate::support::{assert_contains, assert_finds, assert_healthy, is_unchecked};

const WARNING: [&str; 1] = ["GPU1 settings: warning"];
const HOUR: u64 = 3600;

/// Gives GPU1 this many MIG instances, or switches MIG off.
fn slice(node: &Node, instances: Option<u32>) {
    node.heal();
    if let Some(instances) = instances {
        node.edit(|scenario| scenario.gpus[1].enable_mig(instances));
    }
}

fn normally(instances: Option<u32>) -> Node {
    let node = Node::new(Board::A100Unbridged);
    slice(&node, instances);
    assert_healthy(&node);
    node.healthcheck().success();
    node
}

#[test]
fn another_mig_mode_or_fewer_instances_warn_until_that_is_undone() {
    for (before, after, words) in [
        (None, Some(0), "has MIG on, though it was off"),
        (Some(7), None, "has MIG off, though it was on"),
        (Some(7), Some(0), "has 0 MIG instances, down from 7"),
    ] {
        let node = normally(before);
        node.boot();
        slice(&node, after);
        node.healthcheck().success();
        assert_contains(
            assert_finds(&node, &WARNING).text("/findings/0/message"),
            words,
        );
        slice(&node, before);
        assert_healthy(&node);
    }
}

#[test]
fn more_instances_are_normal_at_once() {
    let node = normally(Some(2));
    slice(&node, Some(7));
    assert_healthy(&node);
    node.healthcheck().success();
    slice(&node, Some(2));
    assert_finds(&node, &WARNING);
}

#[test]
fn a_change_is_normal_after_a_day_even_across_a_reboot() {
    let node = normally(None);
    slice(&node, Some(2));
    node.healthcheck().success();
    node.boot_ago(23 * HOUR);
    node.healthcheck().success();
    assert_finds(&node, &WARNING);

    node.later(HOUR);
    assert_healthy(&node);
    node.healthcheck().success();
    slice(&node, None);
    assert_finds(&node, &WARNING);
}

#[test]
fn a_failed_read_is_no_change_and_forgets_nothing() {
    let node = normally(Some(7));
    node.inject(Call::MigMode.fails(code::UNKNOWN));
    node.healthcheck().success();
    assert!(is_unchecked(&assert_healthy(&node), "mig", "GPU1"));
    slice(&node, None);
    assert_finds(&node, &WARNING);
}
