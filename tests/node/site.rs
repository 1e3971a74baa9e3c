//! The site has the last word.

use rig::{Board, Job, Node};

use crate::support::{
    assert_contains, assert_finds, assert_finds_on_all, assert_healthy, verdict, with_gpu,
};

#[test]
fn a_disabled_check_finds_nothing_ends_its_holds_and_is_shown_as_skipped() {
    let node = with_gpu(Board::L40s, 0, |gpu| gpu.remaps().pending = true);
    assert_eq!(node.prolog(&Job::new(1)).code, 1);
    node.configure("checks.disable = ['remap']");
    assert_eq!(assert_healthy(&node)["disabled"][0], "remap");
    assert_contains(&node.run(&["check"]).stdout, "remap");
    node.prolog(&Job::new(2)).success();

    node.xid(1, 79);
    assert_finds(&node, &["GPU1 xid: reboot"]);
}

#[test]
fn a_class_can_be_raised_or_lowered_and_the_blame_follows_it() {
    for (code, status, expected) in [
        (109, 1, "hardware: xid 109 on GPU1"),
        (119, 0, "application: xid 119 on GPU1"),
    ] {
        let node = Node::new(Board::L40s).with_config("xid.class = { 109 = 'reset', 119 = 'app' }");
        assert_eq!(
            node.run_job(&Job::new(1), || node.xid(1, code)).code,
            status
        );
        assert_eq!(verdict(&node, 1), expected);
    }
}

#[test]
fn stated_counts_outrank_what_the_board_shows() {
    let unbridged = Node::new(Board::A100Unbridged).with_config("expect.nvlinks = 12");
    assert_finds_on_all(&unbridged, 4, "nvlink: reset");

    let tolerated = Node::new(Board::H100).with_config("expect.nvlinks = 17");
    tolerated.links_down(0, [0]);
    assert_healthy(&tolerated);

    let short = Node::new(Board::L40s).with_config("expect.gpus = 8");
    let answer = assert_finds(&short, &["node gpus: reboot"]);
    assert_contains(answer.text("/reason"), "4 of 8 found");

    let empty = Node::new(Board::NoGpu).with_config("expect.gpus = 8");
    assert_finds(&empty, &["node gpus: reboot"]);
}

#[test]
fn one_file_treats_nodes_differently_by_hostlist() {
    let overrides = "
        mode = 'dry-run'
        [[nodes]]
        match = 'gpu[008-016],login1'
        mode = 'enforce'
        [[nodes]]
        match = 'gpu010'
        checks.disable = ['xid']
    ";
    for (name, status) in [("gpu007", 0), ("gpu009", 1), ("gpu010", 0), ("gpu9", 0)] {
        let node = Node::named(name, Board::T4.scenario(name)).with_config(overrides);
        node.xid(0, 79);
        assert_eq!(node.prolog(&Job::new(1).gpus("0")).code, status, "{name}");
    }
}

#[test]
fn the_lookback_and_the_boot_grace_can_be_set() {
    let node = Node::new(Board::H100);
    node.boot_ago(600);
    node.links_down(0, [0]);
    node.xid_ago(1, 119, 300);
    assert_finds(&node, &["GPU0 nvlink: reset", "GPU1 xid: reset"]);
    node.configure("timeouts.boot-grace = '15m'\nxid.lookback = '1m'");
    assert_finds(&node, &["GPU0 nvlink: wait", "GPU1 xid: warning"]);
}
