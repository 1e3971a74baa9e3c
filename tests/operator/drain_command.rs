use std::fs::{self, File};

use rig::{Job, Node, until};
use serde_json::Value;

use crate::controller::Controller;
use crate::steps::step_ends;
use crate::{admits, assert_says, node, suffer};

const LOG: &str = "run/gpuvet/drain-command.log";

fn node_that_runs(script: &str) -> Node {
    let node = node();
    let program = node.script("page", script);
    node.with_config(&format!("drain.command = [{program:?}, 'a b; $HOME']"))
}

/// What the commands started so far have printed. Each holds a lock on the log until it ends.
fn output(node: &Node) -> String {
    let log = node.root().join(LOG);
    until("drain.command has ended", || {
        File::open(&log)
            .ok()
            .is_none_or(|log| log.try_lock().is_ok())
    });
    fs::read_to_string(log).unwrap_or_default()
}

#[test]
fn it_gets_each_new_hold_once_as_json_even_with_the_controller_down() {
    let node = node_that_runs("cat; echo");
    suffer(&node, 3, 79);
    assert!(!admits(&node));
    assert_eq!(output(&node).lines().count(), 1);
    suffer(&node, 5, 119);

    let output = output(&node);
    let parse = |line| serde_json::from_str(line).unwrap();
    let incidents: Vec<Value> = output.lines().map(parse).collect();
    assert_eq!(incidents.len(), 2);
    assert_eq!(incidents[0]["node"], "n1");
    assert_says(
        incidents[0]["reason"].as_str().unwrap(),
        "gpuvet: Xid 79 GPU3",
    );
    assert_eq!(
        incidents[1]["holds"][0]["symptom"]["gpu"]["uuid"],
        node.uuid(5)
    );
    assert_eq!(incidents[1]["holds"][0]["drain"]["remedy"], "reset");
}

#[test]
fn it_gets_its_arguments_as_written_and_nothing_of_the_job() {
    let node = node_that_runs(r#"echo "$#:$1:$SLURMD_NODENAME:$SLURM_JOB_USER""#);
    node.xid(0, 79);
    assert!(!admits(&node));
    assert_eq!(output(&node), "1:a b; $HOME:n1:\n");
}

#[test]
fn a_paused_node_pages_nobody() {
    let node = node_that_runs("echo paged");
    node.run(&["pause", "--for", "1h"]).success();
    suffer(&node, 0, 79);
    assert_eq!(output(&node), "");
}

#[test]
fn a_missing_command_is_reported_and_the_node_still_drains() {
    let node = node_that_runs("true");
    let controller = Controller::start(&node);
    fs::remove_file(node.dir().join("page")).unwrap();
    node.xid(0, 79);
    assert_says(&node.healthcheck().stderr, "could not start drain.command");
    assert!(controller.reason().is_some());
}

#[test]
fn it_runs_again_when_a_hold_becomes_graver_and_only_then() {
    let node = node_that_runs("echo paged");
    for (xid, pages) in [(119, 1), (119, 1), (64, 2), (79, 2)] {
        suffer(&node, 0, xid);
        assert_eq!(output(&node).lines().count(), pages, "Xid {xid}");
    }
}

#[test]
fn nothing_inside_a_job_starts_it_and_it_can_be_terminated() {
    let node = node_that_runs("sh -c 'kill -TERM $$' 2>/dev/null; echo $?");
    node.prolog(&Job::new(1)).success();
    node.xid(0, 79);
    step_ends(&node);
    node.write(
        "proc/self/cgroup",
        "0::/system.slice/slurmstepd.scope/job_1/step_extern/user\n",
    );
    assert_eq!(node.epilog(&Job::new(1)).code, 1);
    assert_eq!(output(&node), "");

    node.write("proc/self/cgroup", "0::/system.slice/slurmd.service\n");
    node.healthcheck().success();
    assert_eq!(output(&node).lines().last(), Some("143"));
}
