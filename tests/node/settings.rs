//! The `settings` check.

use rig::sim::Gpu;
use rig::{Board, Call, Job, Node, code};

use crate::support::{assert_contains, assert_finds, assert_healthy, familiar, is_unchecked};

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

type Change = fn(&mut Gpu);

/// What a site may expect, a change from it, and the words for that.
const SETTINGS: [(&str, Change, &str); 4] = [
    ("mig = false", |gpu| gpu.enable_mig(1), "has MIG on"),
    ("ecc = true", |gpu| gpu.ecc = Some(false), "has ECC off"),
    (
        "compute-mode = 'default'",
        |gpu| gpu.compute_mode = 3,
        "has compute mode exclusive",
    ),
    (
        "power-limit = 700",
        |gpu| gpu.power_limit = Some(350_000),
        "has power limit 350 W",
    ),
];

#[test]
fn any_change_warns_for_a_day() {
    for (_, change, words) in SETTINGS {
        let node = normally(None);
        node.edit(|scenario| change(&mut scenario.gpus[1]));
        node.healthcheck().success();
        let answer = assert_finds(&node, &WARNING);
        assert_contains(answer.text("/findings/0/message"), words);
        node.later(24 * HOUR);
        assert_healthy(&node);
    }
}

#[test]
fn what_the_site_expects_drains_until_it_is_so_or_is_no_longer_expected() {
    for (expected, change, words) in SETTINGS {
        let node = normally(None);
        let without = std::fs::read(node.config()).unwrap();
        node.configure(&format!("expect.{expected}"));
        for job in 1..=3 {
            node.heal();
            node.prolog(&Job::new(job)).success();
            node.edit(|scenario| change(&mut scenario.gpus[1]));
            assert_eq!(node.epilog(&Job::new(job)).code, 1);
        }
        node.later(25 * HOUR);
        let answer = assert_finds(&node, &["GPU1 settings: service"]);
        assert_contains(answer.text("/reason"), words);
        assert_contains(answer.text("/reason"), "needs service, inferred");

        std::fs::write(node.config(), without).unwrap();
        node.prolog(&Job::new(4)).success();
    }
}

#[test]
fn a_change_to_what_is_expected_is_no_news_and_may_take_the_boot_grace() {
    let node = normally(None).with_config("expect = { mig = true, power-limit = 500 }");
    node.boot_ago(30);
    assert_eq!(node.ask(&["check"])["remedy"], "wait");
    node.edit(|scenario| {
        for gpu in &mut scenario.gpus {
            gpu.enable_mig(2);
            gpu.power_limit = Some(500_000);
        }
    });
    assert_healthy(&node);
}

#[test]
fn an_expected_setting_that_cannot_be_read_drains_nothing() {
    let node = Node::new(Board::T4).with_config("expect = { mig = true, power-limit = 70 }");
    node.inject(Call::EnforcedPowerLimit.fails(code::UNKNOWN));
    let answer = assert_healthy(&node);
    assert!(is_unchecked(&answer, "mig-mode", "GPU0"));
    assert!(is_unchecked(&answer, "power-limit", "GPU0"));
}

#[test]
fn a_driver_is_matched_by_whole_parts_and_a_new_one_alone_is_no_news() {
    let node = familiar(Board::T4);
    node.edit(|scenario| scenario.driver = "590.48.01".into());
    assert_healthy(&node);
    for version in ["590", "'590.48'", "'590.48.01'"] {
        node.configure(&format!("expect.driver = {version}"));
        assert_healthy(&node);
    }
    for version in ["'59'", "'590.4'", "'580'"] {
        node.configure(&format!("expect.driver = {version}"));
        assert_finds(&node, &["node settings: service"]);
    }
}
