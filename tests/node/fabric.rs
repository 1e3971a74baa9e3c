//! The `fabric` check.

use rig::sim::{Fabric, Gpu};
use rig::{Board, Call, code};

use crate::support::{
    assert_contains, assert_finds, assert_finds_on_all, assert_healthy, familiar, is_unchecked,
    variant, with_gpu,
};

const NOT_STARTED: u8 = 1;
const UNHEALTHY_ROUTE: u32 = 0x19a;
const DEGRADED_BANDWIDTH: u32 = 0x1a9;

#[test]
fn each_part_of_the_fabric_state_is_judged() {
    type Change = fn(&mut Fabric);
    let cases: [(Change, &str, &str); 8] = [
        (|it| it.state = NOT_STARTED, "wait", "not begun"),
        (|it| it.state = 2, "wait", "still joining"),
        (|it| it.status = 23, "reset", "failed to join"),
        (|it| it.summary = 2, "reset", "is unhealthy"),
        (|it| it.summary = 3, "warning", "limited capacity"),
        (
            |it| it.health_mask = DEGRADED_BANDWIDTH,
            "warning",
            "bandwidth",
        ),
        (|it| it.clique = 7, "warning", "clique 7"),
        (
            |it| it.cluster_uuid = [1; 16],
            "warning",
            "cluster 01010101-",
        ),
    ];
    for (change, gravity, words) in cases {
        let node = with_gpu(Board::Gb200, 3, |gpu| change(gpu.fabric()));
        let answer = assert_finds(&node, &[&format!("GPU3 fabric: {gravity}")]);
        assert_contains(answer.text("/findings/0/message"), words);
    }
}

#[test]
fn a_driver_with_no_summary_is_judged_by_its_health_mask() {
    let node = with_gpu(Board::Gb200, 2, |gpu| {
        gpu.fabric().health_mask = UNHEALTHY_ROUTE
    });
    node.edit(|scenario| scenario.fabric_version = 2);
    let answer = assert_finds(&node, &["GPU2 fabric: reset"]);
    assert_contains(answer.text("/findings/0/message"), "unhealthy route");
}

#[test]
fn a_driver_with_only_the_first_call_is_judged_by_its_state() {
    let node = with_gpu(Board::H100, 2, |gpu| gpu.fabric().state = NOT_STARTED);
    node.edit(|scenario| scenario.remove_symbol(Call::GpuFabricInfoV));
    assert_finds(&node, &["GPU2 fabric: wait"]);
}

#[test]
fn a_gpu_in_mig_mode_or_alone_in_a_virtual_machine_need_not_join() {
    let sliced = with_gpu(Board::H100, 0, |gpu| gpu.enable_mig(7));
    let lone = variant(Board::H100, 1, |gpu| gpu.fabric().state = NOT_STARTED);
    for node in [sliced, lone] {
        assert!(is_unchecked(&assert_healthy(&node), "fabric", "GPU0"));
    }
}

#[test]
fn a_gpu_that_has_lost_its_fabric_drains_until_it_has_joined_again() {
    let node = familiar(Board::Gb200);
    node.edit(|scenario| scenario.gpus.iter_mut().for_each(forget_the_fabric));
    node.healthcheck().success();
    let answer = assert_finds_on_all(&node, 4, "fabric: reset");
    assert_contains(answer.text("/reason"), "has lost its fabric");
    assert_contains(answer.text("/reason"), "inferred");

    node.heal();
    assert_healthy(&node);
}

#[test]
fn a_tray_first_seen_with_no_fabric_warns_only_if_it_is_wired_to_switches() {
    assert_finds_on_all(
        &variant(Board::Gb200, 4, forget_the_fabric),
        4,
        "fabric: warning",
    );
    assert_healthy(&variant(Board::H100FourWay, 4, |gpu| {
        gpu.device_id = 0x2941
    }));
}

fn forget_the_fabric(gpu: &mut Gpu) {
    gpu.fabric = Some(Fabric::default());
}

#[test]
fn a_lone_gpu_that_its_fabric_refused_is_not_excused() {
    let with_status = |status| variant(Board::H100, 1, |gpu| gpu.fabric().status = status);
    assert_finds(&with_status(23), &["GPU0 fabric: reset"]);
    assert_healthy(&with_status(code::NOT_SUPPORTED));
}

#[test]
fn a_driver_that_rejects_the_versioned_call_is_asked_with_the_first() {
    let node = with_gpu(Board::H100, 2, |gpu| gpu.fabric().state = NOT_STARTED);
    node.inject(Call::GpuFabricInfoV.fails(code::INVALID_ARGUMENT));
    assert_finds(&node, &["GPU2 fabric: wait"]);
}
