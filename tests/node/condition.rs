//! The `recovery`, `thermal` and `pcie` checks.

use rig::Board;
use rig::sim::Pcie;

use crate::support::{assert_finds, assert_healthy, familiar, with_gpu};

#[test]
fn every_recovery_action_is_heeded_even_one_newer_than_our_headers() {
    for (action, gravity) in [
        (1, "reset"),
        (2, "reboot"),
        (3, "wait"),
        (4, "reset"),
        (5, "warning"),
        (6, "reset"),
        (7, "reboot"),
        (42, "reset"),
    ] {
        let node = with_gpu(Board::L40s, 1, |gpu| gpu.recovery_action = Some(action));
        assert_finds(&node, &[&format!("GPU1 recovery: {gravity}")]);
    }
}

#[test]
fn only_a_hardware_slowdown_warns() {
    let slowed_by = |reasons| with_gpu(Board::T4, 0, |gpu| gpu.clock_reasons = reasons);
    let hardware = [0x8, 0x40, 0x80];
    for reason in hardware {
        assert_finds(&slowed_by(reason), &["GPU0 thermal: warning"]);
    }
    assert_healthy(&slowed_by(!hardware.iter().sum::<u64>()));
}

#[test]
fn a_temperature_is_compared_with_the_hottest_before() {
    let node = familiar(Board::T4);
    let warning = ["GPU0 thermal: warning"];
    for (celsius, findings) in [
        (80, &[][..]),
        (85, &warning),
        (89, &[]),
        (40, &[]),
        (93, &[]),
    ] {
        node.edit(|scenario| scenario.gpus[0].temperature = celsius);
        assert_finds(&node, findings);
        node.healthcheck().success();
    }
}

#[test]
fn a_pcie_link_is_compared_with_its_own_past() {
    type Change = fn(&mut Pcie);
    let warning = ["GPU0 pcie: warning"];
    let cases: [(Change, &[&str]); 5] = [
        (|link| link.width = 4, &warning),
        (|link| link.max_generation = 2, &warning),
        (|link| link.replays += 1_000, &warning),
        (|link| link.replays += 10, &[]),
        // Every idle GPU does this.
        (|link| link.generation = 1, &[]),
    ];
    for (change, findings) in cases {
        let node = familiar(Board::T4);
        node.edit(|scenario| change(&mut scenario.gpus[0].pcie));
        assert_finds(&node, findings);
        assert_healthy(&with_gpu(Board::T4, 0, |gpu| change(&mut gpu.pcie)));
    }
}
