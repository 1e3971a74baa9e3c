//! The `remap` and `ecc` checks.

use rig::sim::Gpu;
use rig::{Board, Call, code};

use crate::support::{
    assert_contains, assert_finds, assert_healthy, familiar, is_unchecked, with_gpu,
};

type Change = fn(&mut Gpu);

#[test]
fn each_of_the_drivers_flags_and_limits_has_its_remedy() {
    let since_ampere: [(Change, &str); 8] = [
        (|gpu| gpu.remaps().pending = true, "remap: reset"),
        (|gpu| gpu.remaps().failed = true, "remap: service"),
        (|gpu| gpu.remaps().histogram[4] = 1, "remap: warning"),
        (|gpu| gpu.remaps().uncorrected = 512, "remap: warning"),
        (
            |gpu| gpu.memory.sram_threshold_exceeded = Some(true),
            "ecc: service",
        ),
        (|gpu| gpu.memory.unrepairable = Some(true), "ecc: service"),
        (
            |gpu| gpu.memory.channel_repair_pending = Some(true),
            "ecc: reset",
        ),
        (
            |gpu| gpu.memory.tpc_repair_pending = Some(true),
            "ecc: reset",
        ),
    ];
    let before_ampere: [(Change, &str); 2] = [
        (|gpu| gpu.retired_pages().pending = true, "remap: reset"),
        (|gpu| gpu.retired_pages().double_bit = 63, "remap: service"),
    ];
    for (board, cases) in [
        (Board::Gb200, &since_ampere[..]),
        (Board::V100, &before_ampere),
    ] {
        for (change, finding) in cases {
            assert_finds(&with_gpu(board, 3, change), &[&format!("GPU3 {finding}")]);
        }
    }
}

#[test]
fn repairs_that_are_over_are_no_fault() {
    assert_healthy(&with_gpu(Board::H100, 0, |gpu| {
        (gpu.remaps().corrected, gpu.remaps().uncorrected) = (3, 2);
        gpu.memory.uncorrected = Some(2);
    }));
    assert_healthy(&with_gpu(Board::T4, 0, |gpu| {
        gpu.retired_pages().single_bit = 62;
    }));
}

#[test]
fn under_mig_the_fields_stand_in_for_the_remap_call_and_then_the_log_does() {
    let node = with_gpu(Board::H100, 0, |gpu| {
        gpu.enable_mig(2);
        gpu.remaps().pending = true;
    });
    assert_finds(&node, &["GPU0 remap: reset"]);

    node.inject(Call::Field(144).fails(code::NOT_SUPPORTED));
    assert!(is_unchecked(&assert_healthy(&node), "remaps", "GPU0"));
    node.xid(0, 63);
    assert_finds(&node, &["GPU0 xid: reset"]);
}

#[test]
fn a_new_uncorrectable_error_drains() {
    let node = familiar(Board::L40s);
    node.edit(|scenario| scenario.gpus[1].memory.uncorrected = Some(1));
    let answer = assert_finds(&node, &["GPU1 ecc: reset"]);
    assert_contains(answer.text("/reason"), "new uncorrectable errors");
}

#[test]
fn corrected_errors_need_both_a_count_and_a_rate() {
    for (errors, seconds, findings) in [
        (999, 0, &[][..]),
        (5_000, 86_400, &[]),
        (5_000, 0, &["GPU0 ecc: warning"]),
        (20_000_000, 86_400, &["GPU0 ecc: warning"]),
        (20_000_000, 0, &["GPU0 ecc: service"]),
    ] {
        let node = familiar(Board::T4);
        node.later(seconds);
        node.edit(|scenario| scenario.gpus[0].memory.corrected = Some(errors));
        assert_finds(&node, findings);
    }
}

#[test]
fn a_failed_read_does_not_shorten_the_time_of_the_next_rate() {
    let node = familiar(Board::T4);
    node.later(86_400);
    node.inject(Call::Field(3).fails(code::UNKNOWN));
    node.inject(Call::PcieReplayCounter.fails(code::UNKNOWN));
    node.healthcheck().success();

    node.later(300);
    node.heal();
    // Within five minutes, these would be a storm and a bad PCIe link.
    node.edit(|scenario| {
        scenario.gpus[0].memory.corrected = Some(20_000_000);
        scenario.gpus[0].pcie.replays += 1_000;
    });
    let answer = assert_finds(&node, &["GPU0 ecc: warning"]);
    assert_contains(answer.text("/findings/0/message"), "in 87300 s");
}
