//! `gpuvet check` and `gpuvet snapshot`.

use rig::{Board, Job, Node, write_file};

use crate::support::{assert_contains, assert_finds, assert_healthy, familiar, start, with_gpu};

#[test]
fn every_healthy_board_passes_at_first_sight_and_afterwards() {
    for board in Board::ALL {
        let node = Node::new(board);
        assert_healthy(&node);
        node.healthcheck().success();
        node.later(600);
        assert_healthy(&node);
    }
}

#[test]
fn a_healthy_node_is_one_line_that_admits_what_was_not_checked() {
    let check = |board| Node::new(board).run(&["check"]).success();
    assert_eq!(check(Board::H100), "n1: healthy, 8 GPUs");
    assert_eq!(
        check(Board::A100),
        "n1: healthy, 8 GPUs (partly checked: fabric, ecc)"
    );
    assert!(check(Board::NoGpu).ends_with(": no NVIDIA GPU, nothing to check"));
}

#[test]
fn a_sick_node_shows_each_fault_the_reason_and_the_next_step() {
    let node = Node::new(Board::A100);
    start(&node, 88123, "2");
    node.links_down(2, [5]);
    node.xid(2, 74);
    let printed = node.run(&["check"]).stdout;
    for part in [
        "n1: would drain, needs reset (dry run, nothing changed)\n",
        "FAIL  nvlink         GPU2 (0000:3b:00) link 5 down; 11 of 12 links up; ",
        "during job 88123\n",
        "ok    remap          no memory row remap pending or failed on 8 GPUs\n",
        "skip  fabric ",
        "\nReason: gpuvet: Xid 74 GPU2 NVLink error on link 5 (0000:3b:00), needs reset\n",
        "\nNext:   gpuvet repair",
    ] {
        assert_contains(&printed, part);
    }
    assert!(!printed.contains('\x1b'), "colour in a pipe: {printed:?}");
}

#[test]
fn the_gravest_remedy_speaks_for_the_node() {
    let node = with_gpu(Board::H100, 7, |gpu| gpu.remaps().failed = true);
    node.xid(1, 119);
    let answer = assert_finds(&node, &["GPU7 remap: service", "GPU1 xid: reset"]);
    assert_eq!(answer["remedy"], "service");
    assert_eq!(&answer.text("/reason")[..18], "gpuvet: remap GPU7");
    assert_eq!(answer["findings"][0]["gpu"]["uuid"], node.uuid(7));
}

#[test]
fn the_dry_run_leaves_the_evidence_for_the_prolog() {
    let node = Node::new(Board::H100);
    node.xid(0, 79);
    assert_finds(&node, &["GPU0 xid: reboot"]);
    assert!(!node.state_dir().exists());
    assert_eq!(node.slurm_calls(), ["scontrol show config"]);
    assert_eq!(node.prolog(&Job::new(1)).code, 1);
}

#[test]
fn a_snapshot_carries_the_readings_the_log_the_memory_and_the_settings() {
    let sick = familiar(Board::H100Bridged).with_config("xid.class.109 = 'reboot'");
    sick.links_down(1, [0]);
    sick.xid(0, 109);
    let here = assert_finds(&sick, &["GPU1 nvlink: reset", "GPU0 xid: reboot"]);

    let laptop = Node::new(Board::NoGpu);
    let file = laptop.dir().join("sick.json");
    write_file(&file, sick.run(&["snapshot"]).success());
    let there = laptop.ask(&["check", "--from", file.to_str().unwrap()]);
    assert_eq!((there.code, &there["reason"]), (1, &here["reason"]));
    assert_eq!(there.list("/findings").len(), 2);
}
