//! The prolog and the epilog, with every Slurm command failing.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rig::{Board, Hook, Job, Node, run};

use crate::support::{assert_contains, assert_finds, next_message};

#[test]
fn a_healthy_job_costs_one_probe_a_hook_and_neither_prints_nor_calls_slurm() {
    for (board, gpus, probes) in [
        (Board::H100, "0,1", 2),
        (Board::H100, "", 2),
        (Board::NoGpu, "", 0),
    ] {
        let (node, job) = (Node::new(board), Job::new(1).gpus(gpus));
        for outcome in [node.prolog(&job), node.epilog(&job)] {
            assert!(outcome.is_silent_success(), "{outcome}");
        }
        assert_eq!((node.probes(), node.slurm_calls()), (probes, vec![]));
    }
}

#[test]
fn a_hold_outlasts_the_log_and_a_controller_that_is_down() {
    let node = Node::new(Board::H100);
    assert_eq!(node.run_job(&Job::new(1), || node.xid(0, 119)).code, 1);
    node.wrap_log(0);
    node.later(7200);

    let prolog = node.prolog(&Job::new(2).gpus("7"));
    assert_eq!(prolog.code, 1);
    assert_contains(&prolog.stderr, "gpuvet: Xid 119 GPU0");
    assert!(!node.slurm_calls().is_empty());
}

#[test]
fn a_fault_reaches_syslog() {
    let node = Node::new(Board::H100);
    let syslog = node.syslog();
    node.xid(2, 79);
    node.prolog(&Job::new(1));

    let message = next_message(&syslog);
    assert_contains(&message, "gpuvet[");
    assert_contains(&message, "Xid 79 GPU2");
}

#[test]
fn the_state_is_private() {
    let node = Node::new(Board::T4);
    node.prolog(&Job::new(1).gpus("0")).success();
    let mode = fs::metadata(node.state_dir()).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);
}

#[test]
fn a_rehearsal_prints_the_plan_and_changes_nothing() {
    let node = Node::new(Board::H100);
    node.xid(3, 79);
    for hook in [Hook::Prolog, Hook::Epilog] {
        let printed = run(node.hook(hook, &Job::new(7)).arg("--dry-run")).success();
        assert_contains(&printed, "would exit 1, saying \"gpuvet: Xid 79 GPU3");
        assert_eq!(printed.contains("requeue job 7"), hook == Hook::Prolog);
    }
    assert!(!node.state_dir().exists());
    assert_eq!(node.slurm_calls(), ["scontrol show config"; 2]);
}

#[test]
fn dry_run_mode_records_the_fault_but_keeps_no_job_away() {
    let node = Node::new(Board::H100).with_config("mode = 'dry-run'");
    node.run_job(&Job::new(1), || node.xid(3, 79)).success();
    node.prolog(&Job::new(2)).success();
    assert!(node.slurm_calls().is_empty());
    assert_eq!(node.ask(&["job", "1"])["cause"], "hardware");
    assert_finds(&node, &["GPU3 xid: reboot"]);
}

/// A driver may serve one call at a time, and then each of them delays every job.
#[test]
fn a_healthy_prolog_makes_few_calls_to_the_driver() {
    let node = crate::support::familiar(Board::H100);
    let log = node.dir().join("calls");
    node.edit(|scenario| scenario.call_log = Some(log.clone()));
    node.prolog(&Job::new(1)).success();
    let calls = std::fs::read_to_string(log).unwrap();
    assert_eq!(calls.lines().count(), 4 + 8 * 26, "{calls}");
}
