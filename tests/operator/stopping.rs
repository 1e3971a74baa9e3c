//! Which steps are stopped, and which are spared. The health check stands in for the watcher, so
//! that a test can know when nothing has been stopped.

use rig::{Call, Job, Node, code};

use crate::controller::Controller;
use crate::{assert_says, events, node, suffer};

/// Job 1 runs on GPUs 0 to 3, at a site that stops steps without any grace.
fn running(job: &Job) -> (Node, Controller) {
    let node = node().with_config("jobs = { on-fault = 'stop', stop-grace = '0s' }");
    let controller = Controller::start(&node);
    controller.run_job(&node, "n1", 0, "0 1 2");
    node.prolog(job).success();
    (node, controller)
}

/// Plays the plugin: `start --step=0`.
pub fn step(node: &Node, words: &str) -> String {
    let words: Vec<&str> = words.split(' ').collect();
    node.run(&[&["step"], &words[..], &["--job=1"]].concat())
        .success()
}

#[test]
fn only_a_fault_after_which_a_steps_gpu_cannot_go_on_stops_it() {
    const LINK_DOWN: &str = "NETIR_LINK_EVT Fatal XC0 i0 Link 06";
    type Fault = fn(&Node);
    let cases: [(Fault, &str); 12] = [
        (|node| node.xid(0, 79), "1.0"),
        (|node| node.xid(1, 119), "1.1"),
        (|node| node.xid(2, 95), "1.1"),
        (
            |node| node.edit(|it| it.lose_gpu(0, code::GPU_IS_LOST)),
            "1.0",
        ),
        (|node| node.xid_saying(1, 149, LINK_DOWN), "1.1"),
        (|node| node.xid_saying(0, 149, LINK_DOWN), ""),
        // The job's idle GPU, and a neighbour's.
        (|node| node.xid(3, 79), ""),
        (|node| node.xid(5, 79), ""),
        (|node| node.xid(0, 64), ""),
        (|node| node.xid(0, 94), ""),
        (|node| node.xid(0, 31), ""),
        (
            |node| {
                node.configure("timeouts.probe = '1s'");
                node.inject(Call::Init.hangs());
            },
            "",
        ),
    ];
    for (case, (fault, stopped)) in cases.into_iter().enumerate() {
        let (node, controller) = running(&Job::new(1));
        step(&node, "start --batch");
        step(&node, "start --step=0 --gpus=0");
        step(&node, "start --step=1 --gpus=1,2");
        step(&node, "start --step=2");
        fault(&node);
        node.healthcheck().success();
        assert_eq!(controller.stopped(), stopped, "case {case}");
    }
}

#[test]
fn the_job_hears_why_and_the_stop_happens_once() {
    let (node, controller) = running(&Job::new(1));
    step(&node, "start --step=0 --gpus=0");
    suffer(&node, 0, 79);
    suffer(&node, 0, 119);
    assert_eq!(controller.stopped(), "1.0");
    assert_says(&controller.comment(), "restarts=0 steps=0]");
    let told = controller.told();
    assert_says(&told, "Stopping step 1.0");
    assert!(
        told.lines().count() == 2 && !told.contains("hardware fault"),
        "{told}"
    );
    assert!(events(&node).contains(&"stopped".to_owned()));
}

#[test]
fn a_steps_own_choice_outranks_the_sites() {
    for (site, stopped) in [("stop", "1.0 1.2"), ("warn", "1.0")] {
        let (node, controller) = running(&Job::new(1));
        node.configure(&format!("jobs.on-fault = '{site}'"));
        step(&node, "start --step=0 --gpus=0 --on-fault=stop");
        step(&node, "start --step=1 --gpus=0 --on-fault=warn");
        step(&node, "start --step=2 --gpus=0");
        suffer(&node, 0, 79);
        assert_eq!(controller.stopped(), stopped);
    }
}

#[test]
fn a_job_that_is_only_warned_learns_of_the_option() {
    let (node, controller) = running(&Job::new(1));
    step(&node, "start --step=0 --gpus=0 --on-fault=warn");
    suffer(&node, 0, 79);
    assert_says(&controller.told(), "--gpuvet-on-fault=stop");
}

#[test]
fn a_step_that_began_after_the_fault_is_spared_whatever_the_dead_gpu_logs_later() {
    let (node, controller) = running(&Job::new(1));
    node.xid(0, 79);
    step(&node, "start --step=0 --gpus=0,1");
    suffer(&node, 0, 79);
    suffer(&node, 0, 119);
    assert_eq!(controller.stopped(), "");
    suffer(&node, 1, 79);
    assert_eq!(controller.stopped(), "1.0");
}

#[test]
fn a_fault_in_a_dry_run_stops_nothing_even_afterwards() {
    let (node, controller) = running(&Job::new(1));
    step(&node, "start --step=0 --gpus=0");
    node.configure("mode = 'dry-run'");
    suffer(&node, 0, 79);
    assert_eq!(node.slurm_calls(), [""; 0]);
    node.configure("mode = 'enforce'");
    node.healthcheck().success();
    assert_eq!(controller.stopped(), "");
}

#[test]
fn a_step_whose_tasks_here_have_crashed_is_stopped_for_the_sake_of_its_other_nodes() {
    for (ending, seconds_later, stopped) in
        [(" --failed", 2, "1.0"), (" --failed", 600, ""), ("", 2, "")]
    {
        let (node, controller) = running(&Job::new(1));
        step(&node, "start --step=0 --gpus=0 --spans-nodes");
        step(
            &node,
            &format!("end --step=0 --gpus=0 --spans-nodes --last{ending}"),
        );
        node.later(seconds_later);
        node.xid(0, 79);
        node.healthcheck().success();
        assert_eq!(controller.stopped(), stopped, "{ending} {seconds_later}");
    }
}

#[test]
fn a_later_run_of_the_job_is_left_alone() {
    let (node, controller) = running(&Job::new(1));
    step(&node, "start --step=0 --gpus=0");
    controller.run_job(&node, "n2", 1, "0");
    suffer(&node, 0, 79);
    assert_eq!(
        controller.stopped() + &controller.told() + &controller.comment(),
        ""
    );
}

#[test]
fn a_job_is_ended_only_if_it_has_surely_never_started_a_step() {
    for (nodes, running_steps, sacct, stopped) in [
        ("n1", "", "exit 1", "1"),
        ("n[1-2]", "", "echo 1; echo 1.batch", "1"),
        ("n[1-2]", "0", "echo 1; echo 1.batch", ""),
        ("n[1-2]", "", "echo 1; echo 1.batch; echo 1.0", ""),
        ("n[1-2]", "", "exit 1", ""),
        (
            "n[1-2]",
            "",
            "echo 'accounting storage is disabled' >&2; exit 1",
            "",
        ),
    ] {
        let (node, controller) = running(&Job::new(1));
        controller.run_job(&node, nodes, 0, running_steps);
        node.stub("sacct", sacct);
        step(&node, "start --batch");
        suffer(&node, 0, 79);
        assert_eq!(
            controller.stopped(),
            stopped,
            "{nodes} {running_steps} {sacct}"
        );
    }
}

#[test]
fn a_job_that_asked_for_a_requeue_is_requeued_in_place_of_being_ended() {
    let job = Job::new(1).env("SPANK_GPUVET_REQUEUE", 1);
    let (node, controller) = running(&job);
    controller.run_job(&node, "n1", 0, "");
    step(&node, "start --batch");
    suffer(&node, 0, 79);
    assert_eq!(controller.stopped(), "requeue 1");

    let (node, controller) = running(&job);
    controller.run_job(&node, "n1", 0, "");
    controller.refuse_requeues();
    step(&node, "start --batch");
    suffer(&node, 0, 79);
    assert_eq!(controller.stopped(), "1");
}

#[test]
fn an_incident_that_comes_in_parts_is_judged_as_a_whole() {
    const PEER_IS_GONE: &str =
        "NVLink: fatal error detected on link 5(0x3, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)";
    const RESET: &str = "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)";
    let lost = (7, 79, "GPU has fallen off the bus.");
    let link = (0, 149, "NETIR_LINK_EVT Nonfatal XC0 i0 Link 06");
    for (parts, stopped) in [
        ([lost, (0, 74, PEER_IS_GONE)], ""),
        ([(0, 74, PEER_IS_GONE), lost], ""),
        ([link, (0, 154, RESET)], "1.0"),
    ] {
        let (node, controller) = running(&Job::new(1));
        step(&node, "start --step=0 --gpus=0,1");
        // The first part's grace is still running when the second comes.
        for ((gpu, code, text), grace) in parts.into_iter().zip(["1h", "0s"]) {
            node.configure(&format!("jobs.stop-grace = '{grace}'"));
            node.later(1);
            node.xid_saying(gpu, code, text);
            node.healthcheck().success();
        }
        assert_eq!(controller.stopped(), stopped);
        let is_blamed = node.ask(&["job", "1"])["cause"] == "hardware";
        assert_eq!(
            [is_blamed, !controller.comment().is_empty()],
            [!stopped.is_empty(); 2]
        );
    }
}

#[test]
fn a_job_is_warned_again_when_a_gpu_dies_but_not_for_its_aftermath() {
    let (node, controller) = running(&Job::new(1));
    for (gpu, code, warnings) in [(0, 64, 1), (0, 79, 2), (0, 119, 2), (1, 79, 3)] {
        suffer(&node, gpu, code);
        assert_eq!(controller.told().lines().count(), warnings, "{gpu} {code}");
    }
}

#[test]
fn an_xid_that_comes_just_after_the_crash_still_names_the_step() {
    let (node, controller) = running(&Job::new(1));
    step(&node, "end --step=2 --gpus=0 --spans-nodes --last --failed");
    node.later(2);
    node.xid(0, 79);
    node.healthcheck().success();
    assert_says(&controller.comment(), "steps=2]");
}

#[test]
fn a_storm_of_one_warning_is_one_entry_in_the_history() {
    let node = node();
    for _ in 0..3 {
        node.later(20);
        node.xid(0, 109);
        node.healthcheck().success();
    }
    assert_eq!(events(&node), ["warned"]);
}
