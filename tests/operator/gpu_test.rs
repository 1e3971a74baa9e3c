//! The GPU test at the moments in `test.when`, on the simulated CUDA driver.

use std::fs::{self, File};

use rig::cuda_sim::{Fault, Stage};
use rig::{Board, Job, Node, sim};

use crate::controller::Controller;
use crate::{admits, assert_says, events, suffer};

const NO_GPU: [&str; 0] = [];

fn bad_memory(gpu: usize) -> Fault {
    Stage::HostCopy.fails(214).on_gpu(gpu)
}

/// Half an H100 board, whose reset succeeds.
fn node(when: &str, faults: &[Fault]) -> (Node, Controller) {
    let mut scenario = Board::H100.scenario("n1");
    scenario.gpus.truncate(4);
    let node = Node::named("n1", scenario).with_config(&format!(
        "timeouts.slurm = '60s'\ntest.when = [{when}]\nrepair.reset-command = ['/bin/true']"
    ));
    node.install_cuda(|cuda| cuda.faults.extend(faults));
    let controller = Controller::start(&node);
    node.healthcheck().success();
    (node, controller)
}

#[test]
fn no_hook_loads_cuda_by_default_or_with_the_check_disabled() {
    for (when, disabled) in [("", ""), ("'prolog', 'failed-job', 'repair'", "'test'")] {
        let (node, controller) = node(when, &[]);
        node.configure(&format!("checks.disable = [{disabled}]"));
        node.run_job(&Job::new(1).exit(1), || {}).success();
        suffer(&node, 0, 119);
        node.run(&["repair"]).success();
        assert_eq!(controller.reason(), None);
        assert_eq!(node.cuda_inits(), NO_GPU);
    }
}

#[test]
fn a_prolog_silently_tests_the_gpus_that_no_other_job_holds() {
    let (node, _) = node("'prolog'", &[]);
    assert!(node.prolog(&Job::new(1).gpus("1")).is_silent_success());
    assert_eq!(node.cuda_inits(), ["0", "1", "2", "3"]);

    node.install_cuda(|cuda| cuda.faults.push(bad_memory(1)));
    node.prolog(&Job::new(2).gpus("")).success();
    assert_eq!(node.cuda_inits(), NO_GPU);
    node.prolog(&Job::new(3).gpus("2")).success();
    assert_eq!(node.cuda_inits(), ["0", "2", "3"]);
    assert_eq!(node.slurm_calls(), [""; 0]);
}

#[test]
fn a_fault_that_a_prolog_finds_holds_the_node_until_a_repair_passes_the_test() {
    let (node, controller) = node("'prolog'", &[bad_memory(2)]);
    assert_eq!(node.prolog(&Job::new(1)).code, 1);
    assert_says(
        &controller.reason().unwrap(),
        "gpuvet: test GPU2 gives CUDA error 214",
    );
    node.epilog(&Job::new(1));
    assert_ne!(node.ask(&["job", "1"])["cause"], "hardware");
    let saved = fs::read_to_string(node.state_dir().join("state.json")).unwrap();
    assert_says(&saved, r#""signal":"kernel-log""#);
    assert_says(&saved, r#""true_signal":"cuda""#);

    node.install_cuda(|_| {});
    node.healthcheck().success();
    assert!(!admits(&node));
    assert_eq!(node.cuda_inits(), NO_GPU);

    node.run(&["repair"]).success();
    assert!(node.cuda_inits().contains(&"0 1 2 3".to_owned()));
    assert_eq!(controller.reason(), None);
}

#[test]
fn a_warning_is_published_until_a_test_passes_or_half_a_day_is_over() {
    let (node, controller) = node("'prolog'", &[]);
    let notice_after = |seconds| {
        node.later(seconds);
        node.healthcheck().success();
        controller.text("Comment")
    };
    node.install_cuda(|cuda| cuda.faults.push(bad_memory(2).once()));
    node.run_job(&Job::new(1), || {}).success();
    assert_says(&notice_after(60), "gpuvet: warning: test GPU2");
    node.run_job(&Job::new(2), || {}).success();
    assert_eq!(notice_after(60), "");

    node.install_cuda(|cuda| {
        cuda.faults
            .extend([bad_memory(2).once(), bad_memory(1).once()])
    });
    node.run_job(&Job::new(3), || {}).success();
    assert_says(&notice_after(11 * 3600), "test GPU1");
    assert_eq!(notice_after(2 * 3600), "");
}

#[test]
fn our_own_trouble_and_a_single_failure_keep_no_job_away() {
    let (node, _) = node("'prolog'", &[bad_memory(2).once()]);
    node.run_job(&Job::new(1), || {}).success();
    assert!(events(&node).contains(&"warned".to_owned()));

    node.configure("paths.cuda-library = '/no/such/libcuda.so.1'");
    let outcome = node.prolog(&Job::new(2));
    outcome.success();
    assert_says(&outcome.stderr, "paths.cuda-library");
}

#[test]
fn the_test_after_a_failed_job_can_explain_its_end() {
    let (node, controller) = node("'failed-job'", &[bad_memory(1)]);
    node.run_job(&Job::new(1), || {}).success();
    assert_eq!(node.cuda_inits(), NO_GPU);

    assert_eq!(node.run_job(&Job::new(2).gpus("1").exit(1), || {}).code, 1);
    assert_says(&controller.reason().unwrap(), "test GPU1");
    assert_eq!(node.ask(&["job", "2"])["cause"], "hardware");
}

#[test]
fn a_fault_on_an_idle_gpu_is_not_the_failed_jobs() {
    let (node, _) = node("'failed-job'", &[bad_memory(3)]);
    assert_eq!(
        node.run_job(&Job::new(1).gpus("0").killed_by(11), || {})
            .code,
        1
    );
    assert_eq!(node.ask(&["job", "1"])["cause"], "none");
}

#[test]
fn a_job_that_a_logged_fault_killed_needs_no_test() {
    let (node, _) = node("'failed-job'", &[]);
    assert_eq!(
        node.run_job(&Job::new(1).exit(1), || node.xid(0, 79)).code,
        1
    );
    assert_eq!(node.ask(&["job", "1"])["cause"], "hardware");
    assert_eq!(node.cuda_inits(), NO_GPU);
}

#[test]
fn a_repair_that_fails_the_test_resumes_nothing_even_if_every_gpu_fails() {
    for fault in [
        bad_memory(1),
        Stage::Launch.fails(719),
        Stage::Init.fails(802),
    ] {
        let (node, controller) = node("'repair'", &[fault]);
        suffer(&node, 0, 119);
        node.run(&["repair"]).success();
        assert_says(&controller.reason().unwrap(), "failed verification");
        assert!(!admits(&node));
    }
}

#[test]
fn after_a_reboot_the_test_waits_for_an_empty_node_and_a_rehearsal_leaves_it_out() {
    let (node, controller) = node("'repair'", &[]);
    suffer(&node, 0, 79);
    node.run(&["repair"]).success();
    node.boot();
    assert_says(
        &node.run(&["repair", "--dry-run"]).success(),
        "would run the full GPU test",
    );
    node.stub("squeue", "echo 7");
    assert_says(&node.run(&["repair"]).stderr, "still has jobs: 7");
    assert_eq!(node.cuda_inits(), NO_GPU);

    node.stub("squeue", "true");
    assert_says(&node.run(&["repair"]).stderr, "timing copies");
    assert_eq!(controller.reason(), None);
}

#[test]
fn a_hook_that_tests_runs_each_site_check_once() {
    let (node, _) = node("'prolog', 'failed-job'", &[]);
    let log = node.dir().join("runs");
    let check = node.script("ib", &format!("echo ran >> {log:?}; echo slow; exit 1"));
    node.configure(&format!("checks.site.ib.command = [{check:?}]"));
    node.run_job(&Job::new(1).exit(1), || {}).success();
    assert_eq!(node.cuda_inits().len(), 8);
    assert_eq!(fs::read_to_string(log).unwrap(), "ran\nran\n");
}

#[test]
fn a_failed_jobs_process_gets_its_time_to_go_before_the_test() {
    let (node, _) = node("'failed-job'", &[]);
    let job = Job::new(1).gpus("1").exit(1);
    node.prolog(&job).success();
    node.edit(|nvml| nvml.gpus[1].processes.push(sim::Process::new(4_190_000)));
    let before = node.probes();
    std::thread::scope(|scope| {
        let epilog = scope.spawn(|| node.epilog(&job));
        rig::until("the epilog has looked again", || node.probes() > before + 1);
        node.edit(|nvml| nvml.gpus[1].processes.clear());
        assert!(epilog.join().unwrap().is_silent_success());
    });
    assert_eq!(node.cuda_inits(), ["0", "1", "2", "3"]);
}

#[test]
fn a_prolog_that_does_not_test_still_waits_for_an_epilog_that_does() {
    let (node, _) = node("'failed-job'", &[]);
    node.configure("test.timeout = '1s'");
    node.write("run/gpuvet/test.lock", "");
    let turn = File::open(node.root().join("run/gpuvet/test.lock")).unwrap();
    turn.lock().unwrap();
    assert_says(&node.prolog(&Job::new(1)).stderr, "could not take a turn");

    drop(turn);
    let before = node.probes();
    assert!(node.prolog(&Job::new(2).gpus("2")).is_silent_success());
    assert_eq!(node.probes(), before + 1);
    assert_eq!(node.cuda_inits(), NO_GPU);
}

#[test]
fn a_warning_that_the_site_drains_on_is_held_and_is_no_jobs_cause() {
    let (node, controller) = node("'failed-job'", &[bad_memory(1).once()]);
    node.configure("checks.drain-on = ['test']");
    assert_eq!(node.run_job(&Job::new(1).gpus("1").exit(1), || {}).code, 1);
    assert_says(&controller.reason().unwrap(), "inferred");
    assert_eq!(node.ask(&["job", "1"])["cause"], "none");

    node.run(&["repair"]).success();
    assert_eq!(controller.reason(), None);
}
