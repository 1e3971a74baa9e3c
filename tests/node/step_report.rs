//! What `--gpuvet=report` says of a job's GPUs as a step starts.

use rig::{Board, Call, Node, code};

use crate::support::{assert_contains, familiar, start};

/// The lines for job 1's GPUs.
fn report(node: &Node) -> Vec<String> {
    let said = node.run(&["step", "start", "--job=1", "--mode=report"]);
    said.success().lines().map(str::to_owned).collect()
}

/// A node on which job 1 began a minute ago, on GPU0 and GPU1.
fn busy() -> Node {
    let node = familiar(Board::H100);
    start(&node, 1, "0,1");
    node
}

#[test]
fn it_says_how_old_the_last_good_reading_is() {
    let node = busy();
    assert_eq!(
        report(&node)[0],
        "gpuvet: n1 GPU0 (0000:19:00): NVIDIA H100 80GB HBM3, 18 NVLinks to switches; \
         no fault found (read 1m ago)."
    );
    node.later(7200);
    node.inject(Call::Init.fails(code::NO_PERMISSION));
    node.healthcheck();
    assert_contains(&report(&node)[0], "(read 2h 1m ago)");
}

#[test]
fn a_warning_is_shown_on_its_gpu_for_as_long_as_it_stands() {
    let node = busy();
    node.edit(|scenario| scenario.gpus[1].clock_reasons = 0x40);
    node.healthcheck().success();
    let lines = report(&node);
    assert_contains(&lines[0], "no fault found");
    assert_contains(
        &lines[1],
        "switches; warning: thermal GPU1 is slowed by overheating",
    );

    node.heal();
    node.healthcheck().success();
    assert_contains(&report(&node)[1], "no fault found");
}

#[test]
fn an_error_that_the_job_has_met_is_not_passed_over() {
    let node = busy();
    node.xid(1, 109);
    assert_contains(&report(&node)[1], "switches; Xid 109 GPU1");
}

#[test]
fn only_links_that_are_up_are_counted() {
    let node = busy();
    node.links_down(0, [5]);
    node.edit(|scenario| scenario.gpus[1].enable_mig(2));
    node.healthcheck().success();
    let lines = report(&node);
    assert_contains(
        &lines[0],
        "17 NVLinks to switches, 1 not up; NVLink GPU0 link 5 down",
    );
    assert_contains(&lines[1], "HBM3, no NVLink up; warning");
}
