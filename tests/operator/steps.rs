//! What a step's helper may cost the controller, and what it may start.

use rig::{Job, Node, built, run};

use crate::controller::Controller;
use crate::{assert_says, node};

/// What the plugin's helper prints as a step of job 1 ends.
pub fn step_ends(node: &Node) -> String {
    let mut helper = std::process::Command::new(built("gpuvet-step"));
    helper.args([
        "step",
        "end",
        "--job",
        "1",
        "--node",
        node.name(),
        "--config",
    ]);
    run(helper.arg(node.config())).success()
}

#[test]
fn a_step_drains_once_and_later_steps_call_nobody() {
    let obstacles: [fn(&Controller); 3] = [
        |_| {},
        |controller| controller.others_hung(2, 5),
        |controller| controller.drain("ticket 4711"),
    ];
    for obstacle in obstacles {
        let node = node();
        let controller = Controller::start(&node);
        obstacle(&controller);
        node.prolog(&Job::new(1)).success();
        node.unplug(7);
        node.healthcheck().success();

        let calls = node.slurm_calls().len();
        step_ends(&node);
        assert_eq!(node.slurm_calls().len(), calls);

        node.xid(0, 79);
        assert_says(&step_ends(&node), "hardware fault");
        let calls = node.slurm_calls().len();
        step_ends(&node);
        assert_eq!(node.slurm_calls().len(), calls);
        assert!(controller.reason().is_some());
    }
}

#[test]
fn only_a_job_that_will_be_rerun_is_told_so() {
    for (setting, state, words) in [
        ("", "RUNNING|n1|None", "need not be resubmitted"),
        ("", "COMPLETING|n1|TimeLimit", "need not be resubmitted"),
        ("", "COMPLETING|n1|None", "Details: gpuvet job 1"),
        (
            "mode = 'dry-run'",
            "RUNNING|n1|None",
            "only watches on this node",
        ),
        (
            "jobs.max-requeues = 0",
            "RUNNING|n1|None",
            "has switched that off",
        ),
    ] {
        let node = node().with_config(setting);
        node.stub("squeue", &format!("echo '1|1|{state}|0|10||'"));
        node.prolog(&Job::new(1).env("SPANK_GPUVET_REQUEUE", 1))
            .success();
        node.xid(0, 79);
        assert_says(step_ends(&node).lines().last().unwrap(), words);
    }
}
