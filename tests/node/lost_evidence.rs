//! Nothing recorded never becomes "not hardware". Recovery from the journal is in `tests/outages`.

use rig::{Board, Job, Node};

use crate::support::{assert_contains, start, verdict};

#[track_caller]
fn assert_unknown(node: &Node, why: &str) {
    let answer = node.ask(&["job", "1"]);
    assert_eq!(answer["cause"], "unknown");
    assert_contains(answer.text("/runs/0/doubt"), why);
}

#[test]
fn a_wrapped_log_is_not_a_clean_one_and_casts_no_doubt_on_the_next_job() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1), || node.wrap_log(5000)).success();
    assert_unknown(&node, "log was lost");

    node.wrap_log(5000);
    node.run_job(&Job::new(2), || {}).success();
    assert_eq!(verdict(&node, 2), "none");
}

#[test]
fn a_burst_of_program_errors_may_have_pushed_their_cause_out() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1), || {
        node.wrap_log(5000);
        node.xid(0, 13);
    });
    assert_unknown(&node, "log was lost");
}

#[test]
fn what_another_hook_saw_before_the_log_wrapped_still_counts() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1).gpus("0"), || {
        node.xid(0, 94);
        start(&node, 2, "3");
        node.wrap_log(5000);
    });
    assert_eq!(verdict(&node, 1), "hardware: xid 94 on GPU0");
}

#[test]
fn a_driver_that_logs_no_xids_acquits_nobody() {
    let node = Node::new(Board::L40s);
    node.write("proc/driver/nvidia/params", "RmLogonRC: 0\n");
    node.run_job(&Job::new(1), || {}).success();
    assert_unknown(&node, "could not be read");
}

#[test]
fn a_run_whose_node_crashed_is_closed_by_the_next_hook() {
    let node = Node::new(Board::L40s);
    start(&node, 1, "0");
    start(&node, 2, "1");
    node.xid(1, 79);
    node.healthcheck().success();

    node.boot();
    node.xid(0, 94);
    node.prolog(&Job::new(3)).success();
    assert_unknown(&node, "node went down");
    assert_eq!(verdict(&node, 2), "hardware: xid 79 on GPU1");
}

#[test]
fn an_epilog_with_no_prolog_drains_but_cannot_say_who_held_the_gpu() {
    let node = Node::new(Board::L40s);
    node.xid(0, 79);
    assert_eq!(node.epilog(&Job::new(1)).code, 1);
    assert_unknown(&node, "start was not recorded");
}

#[test]
fn a_repeated_epilog_changes_nothing() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1), || node.xid(0, 94)).success();
    for delay in [1, 20, 600] {
        node.later(delay);
        node.healthcheck().success();
        node.epilog(&Job::new(1)).success();
        assert_eq!(node.ask(&["job", "1"]).list("/runs").len(), 1);
        assert_eq!(verdict(&node, 1), "hardware: xid 94 on GPU0");
    }
}

#[test]
fn the_epilog_that_slurm_runs_once_a_crashed_node_is_back_keeps_the_verdict() {
    for restarts in [0, 1] {
        let node = Node::new(Board::L40s);
        let job = start(&node, 1, "0");
        node.xid(0, 79);
        node.healthcheck().success();
        node.boot();
        node.epilog(&job.restarts(restarts)).success();
        assert_eq!(verdict(&node, 1), "hardware: xid 79 on GPU0");
    }
}

#[test]
fn a_job_that_accounting_saw_end_long_before_the_fault_gets_no_comment() {
    for (ended_ago, is_commented) in [(0, true), (7200, false)] {
        let node = Node::new(Board::L40s);
        let row = format!("1|1|test|FAILED|10|$(($(date +%s) - {ended_ago}))|n1||");
        node.stub("sacct", &format!("echo \"{row}\""));
        start(&node, 1, "0");
        node.xid(0, 94);
        node.healthcheck().success();
        node.boot();
        node.healthcheck().success();
        let calls = node.slurm_calls();
        assert_eq!(
            calls.iter().any(|call| call.starts_with("sacctmgr")),
            is_commented,
            "{calls:?}"
        );
    }
}

#[test]
fn a_late_epilog_adds_no_second_verdict_to_the_history() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1), || node.xid(0, 94)).success();
    node.later(600);
    node.healthcheck().success();
    node.epilog(&Job::new(1)).success();
    let after_a_requeue = Job::new(1).env("SLURM_JOB_RESTART_COUNT", 1);
    node.epilog(&after_a_requeue).success();
    let history = node.ask(&["history", "--jobs"]);
    let entries = history.list("/entries");
    let verdicts = entries.iter().filter(|entry| entry["event"] == "run-ended");
    assert_eq!(verdicts.count(), 1);
}
