//! The `gpus` check: the driver, and GPUs that are lost, missing or hung.

use rig::{Board, Call, Node, code};

use crate::support::{assert_finds, assert_healthy, cut_links_to, familiar, variant};

/// Long enough for a busy machine to read the GPUs that do answer.
const SHORT_DEADLINE: &str = "timeouts.probe = '4s'";

#[test]
fn an_alarm_from_any_query_names_its_gpu_and_remedy() {
    for (code, finding) in [
        (code::GPU_IS_LOST, "GPU2 gpus: reboot"),
        (code::IRQ_ISSUE, "GPU2 gpus: reboot"),
        (code::RESET_REQUIRED, "GPU2 gpus: reset"),
        (code::INSUFFICIENT_POWER, "GPU2 gpus: service"),
        (code::CORRUPTED_INFOROM, "GPU2 gpus: warning"),
    ] {
        let node = Node::new(Board::L40s);
        node.inject(Call::RemappedRows.fails(code).on_gpu(2));
        assert_finds(&node, &[finding]);
    }
}

#[test]
fn a_lost_gpu_is_named_from_memory_and_its_neighbours_are_not_blamed() {
    let node = familiar(Board::H100FourWay);
    node.edit(|scenario| scenario.lose_gpu(2, code::GPU_IS_LOST));
    cut_links_to(&node, 2);
    let answer = assert_finds(&node, &["GPU2 gpus: reboot"]);
    assert_eq!(answer["findings"][0]["gpu"]["uuid"], node.uuid(2));
}

#[test]
fn a_gpu_that_left_the_bus_is_missed_until_the_baseline_is_cleared() {
    let node = familiar(Board::L40s);
    node.boot();
    node.unplug(1);
    let answer = assert_finds(&node, &["GPU1 gpus: reboot"]);
    assert_eq!(answer["findings"][0]["gpu"]["pci"], node.pci(1));
    assert_eq!(answer["findings"][0]["certainty"], "inferred");

    node.run(&["clear", "--baseline"]).success();
    assert_healthy(&node);
}

#[test]
fn a_gpu_on_the_bus_that_the_driver_lacks_needs_no_memory() {
    let node = Node::new(Board::L40s);
    node.edit(|scenario| drop(scenario.gpus.remove(1)));
    let answer = assert_finds(&node, &["0000:2d:00 gpus: reboot"]);
    assert_eq!(answer["findings"][0]["certainty"], "certain");
}

#[test]
fn a_switch_board_that_is_first_seen_with_a_gpu_short_warns() {
    for board in [Board::H100, Board::B200] {
        let node = Node::new(board);
        node.unplug(7);
        assert_finds(&node, &["node gpus: warning"]);
        node.configure("expect.gpus = 7");
        assert_healthy(&node);
    }
    assert_healthy(&variant(Board::H100, 4, |_| {}));
}

#[test]
fn gpus_bound_to_vfio_are_not_ours() {
    let node = familiar(Board::H100);
    node.rebind(0, "vfio-pci");
    assert_eq!(assert_healthy(&node)["gpus"], 7);
    for gpu in 1..8 {
        node.rebind(gpu, "vfio-pci");
    }
    node.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
    assert_healthy(&node);
}

#[test]
fn a_driver_that_is_not_loaded_is_waited_for_only_just_after_a_boot() {
    let node = Node::new(Board::H100);
    node.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
    let answer = assert_finds(&node, &["node gpus: reboot"]);
    assert_eq!(answer["reason"], "gpuvet: driver not loaded, needs reboot");
    node.boot_ago(70);
    assert_finds(&node, &["node gpus: wait"]);
}

#[test]
fn a_driver_that_hangs_is_a_finding_at_the_deadline() {
    let node = Node::new(Board::H100).with_config("timeouts.probe = '300ms'");
    node.inject(Call::Init.hangs());
    let answer = assert_finds(&node, &["node gpus: reboot"]);
    assert_eq!(answer["findings"][0]["certainty"], "inferred");
}

#[test]
fn a_hang_names_its_gpu_and_keeps_the_other_readings() {
    let node = Node::new(Board::L40s).with_config(SHORT_DEADLINE);
    node.inject(Call::RemappedRows.hangs().on_gpu(0));
    node.edit(|scenario| scenario.gpus[3].remaps().failed = true);
    assert_finds(&node, &["GPU0 gpus: reboot", "GPU3 remap: service"]);
}

#[test]
fn a_driver_that_is_slow_to_start_is_waited_for_until_the_boot_grace_ends() {
    type Delay = fn(&Node);
    let delays: [(Delay, &str); 4] = [
        (|node| node.inject(Call::Init.hangs()), "node"),
        (|node| node.inject(Call::Init.fails(code::UNKNOWN)), "node"),
        (
            |node| node.inject(Call::HandleByIndex.hangs().on_gpu(3)),
            "GPU3",
        ),
        (
            |node| node.edit(|scenario| scenario.gpus.truncate(3)),
            "GPU3",
        ),
    ];
    for (delay, subject) in delays {
        let node = familiar(Board::L40s).with_config("timeouts.probe = '2s'");
        node.boot_ago(60);
        delay(&node);
        assert_finds(&node, &[&format!("{subject} gpus: wait")]);
        node.later(300);
        assert_finds(&node, &[&format!("{subject} gpus: reboot")]);
    }
}
