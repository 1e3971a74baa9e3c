//! How many `application` verdicts a user's failing jobs can make a node write.

use rig::{Job, Node};

use crate::node;

/// Accounting has every job as ended, and takes any comment.
fn with_accounting() -> Node {
    let node = node();
    let dir = node.dir();
    node.stub("squeue", "true");
    node.stub(
        "sacct",
        &format!(r#"echo "$6|$6|test|FAILED|10|4000000000|n1||$(cat {dir:?}/jobid=$6)""#),
    );
    node.stub("sacctmgr", &format!(r#"echo "${{8#*=}}" >{dir:?}/$5"#));
    node
}

fn fail(node: &Node, job: u32, xid: u32) {
    node.later(60);
    node.run_job(&Job::new(job).exit(1), || node.xid(0, xid))
        .success();
}

fn written(node: &Node, words: &str) -> usize {
    let calls = node.slurm_calls();
    calls.iter().filter(|call| call.contains(words)).count()
}

#[test]
fn the_health_check_writes_ten_an_hour_and_only_for_jobs_that_failed() {
    let node = with_accounting();
    node.run_job(&Job::new(100), || node.xid(0, 31)).success();
    (1..=12).for_each(|job| fail(&node, job, 31));
    assert_eq!(node.slurm_calls(), [""; 0]);

    node.healthcheck().success();
    fail(&node, 13, 13);
    node.healthcheck().success();
    assert_eq!(written(&node, "gpuvet: application on n1"), 10);
    assert_eq!(written(&node, "jobid=100 "), 0);

    fail(&node, 14, 94);
    assert_eq!(written(&node, "gpuvet: hardware on n1"), 1);
    node.later(3600);
    fail(&node, 15, 31);
    node.healthcheck().success();
    assert_eq!(written(&node, "gpuvet: application on n1"), 11);
}

#[test]
fn a_fault_that_turns_up_late_takes_the_blame_off_the_program() {
    let node = with_accounting();
    fail(&node, 1, 31);
    node.xid(0, 94);
    node.healthcheck().success();
    assert_eq!(written(&node, "gpuvet: hardware on n1"), 1);
    assert_eq!(written(&node, "gpuvet: application"), 0);
}
