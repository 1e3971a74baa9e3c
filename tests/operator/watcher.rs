//! The watcher as a process: when it comes and goes, and what it survives.

use std::fs;
use std::process::Command;

use rig::{Job, Node, built, code, run, until, until_some, write_file};

use crate::controller::Controller;
use crate::stopping::step;
use crate::{assert_says, node};

const SETTINGS: &str = "jobs = { watch = true, on-fault = 'stop', stop-grace = '100ms' }";

/// Step 0 of job 1 runs on GPU0.
fn watched() -> (Node, Controller) {
    let node = node().with_config(SETTINGS);
    let controller = Controller::start(&node);
    controller.run_job(&node, "n1", 0, "0");
    node.prolog(&Job::new(1)).success();
    step(&node, "start --step=0 --gpus=0");
    await_watcher(&node);
    (node, controller)
}

#[track_caller]
fn await_watcher(node: &Node) -> u32 {
    until_some("a watcher runs", || node.watcher())
}

#[track_caller]
fn await_rescue(controller: &Controller) {
    until("the step is stopped", || controller.stopped() == "1.0");
    assert_says(&controller.reason().unwrap(), "GPU0");
}

/// Whether the process has gone, or only waits for its parent.
fn has_ended(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_err()
}

#[test]
fn one_watcher_serves_every_job_and_leaves_with_the_last() {
    let (node, _) = watched();
    let watcher = await_watcher(&node);
    node.prolog(&Job::new(2).gpus("4")).success();
    node.epilog(&Job::new(1)).success();
    assert_eq!(node.ask(&["status"])["watched"], true);
    assert_says(
        &node.run(&["doctor"]).stdout,
        "a process is waiting on the kernel log",
    );

    node.epilog(&Job::new(2).gpus("4")).success();
    until("the watcher has left", || has_ended(watcher));
    assert_eq!(node.ask(&["status"])["watched"], false);
}

#[test]
fn a_flood_of_ordinary_lines_costs_no_call_and_hides_no_fault() {
    let (node, controller) = watched();
    let probes = node.probes();
    let saved_cursor = || {
        let state = fs::read(node.state_dir().join("state.json")).unwrap();
        let state: serde_json::Value = serde_json::from_slice(&state).unwrap();
        state["state"]["cursor"]["next"].as_u64()
    };
    (0..5000).for_each(|_| node.log("eth0: link down"));
    until("the flood has been read", || saved_cursor() > Some(4500));
    assert_eq!(node.slurm_calls(), [""; 0]);

    node.xid(0, 79);
    (0..5000).for_each(|_| node.log("eth0: link down"));
    await_rescue(&controller);
    assert_eq!(node.probes(), probes);
}

#[test]
fn it_tries_again_until_the_controller_is_back() {
    let (node, _) = watched();
    for command in ["scontrol", "sinfo", "squeue"] {
        node.stub(command, "exit 1");
    }
    node.xid(0, 79);
    until("it has tried", || node.slurm_calls().len() >= 3);
    let controller = Controller::start(&node);
    controller.run_job(&node, "n1", 0, "0");
    until("the node is drained", || controller.reason().is_some());
    until("the verdict is written", || {
        !controller.comment().is_empty()
    });
    await_rescue(&controller);
}

#[test]
fn a_fault_that_only_a_probe_shows_is_handed_to_it() {
    let (node, controller) = watched();
    node.configure("jobs.stop-grace = '2s'");
    node.edit(|scenario| scenario.lose_gpu(0, code::GPU_IS_LOST));
    node.healthcheck().success();
    await_rescue(&controller);
}

#[test]
fn the_health_check_replaces_one_that_died() {
    let (node, controller) = watched();
    let first = await_watcher(&node);
    run(Command::new("kill").args(["-KILL", &first.to_string()])).success();
    until("it has died", || has_ended(first));
    assert_says(
        &node.run(&["doctor"]).stdout,
        "not watched, though jobs are running",
    );

    node.healthcheck().success();
    node.xid(0, 79);
    await_rescue(&controller);
}

#[test]
fn it_becomes_the_new_program_after_an_upgrade() {
    let node = node().with_config(SETTINGS);
    let controller = Controller::start(&node);
    controller.run_job(&node, "n1", 0, "0");
    let installed = node.dir().join("gpuvet-prolog");
    let install =
        || run(Command::new("install").args([&built("gpuvet-prolog"), &installed])).success();
    install();
    let prolog = node.hook(rig::Hook::Prolog, &Job::new(1));
    let variables = prolog
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    run(Command::new(&installed).env_clear().envs(variables)).success();
    step(&node, "start --step=0 --gpus=0");
    let watcher = await_watcher(&node);

    install();
    // The link to a file that has been replaced ends in "(deleted)".
    until("it runs the new file", || {
        fs::read_link(format!("/proc/{watcher}/exe")).is_ok_and(|file| file == installed)
    });
    node.xid(0, 79);
    await_rescue(&controller);
}

#[test]
fn it_leaves_when_it_is_switched_off_or_its_files_are_gone() {
    let changes: [fn(&Node); 4] = [
        |node| node.configure("jobs.watch = false"),
        |node| fs::remove_file(node.config()).unwrap(),
        |node| fs::remove_dir_all(node.root().join("run")).unwrap(),
        |node| fs::remove_dir_all(node.state_dir()).unwrap(),
    ];
    for change in changes {
        let (node, _) = watched();
        let watcher = await_watcher(&node);
        change(&node);
        until("the watcher has left", || has_ended(watcher));
    }
}

#[test]
fn a_prolog_inside_the_job_leaves_the_start_to_the_health_check() {
    let node = node().with_config(SETTINGS);
    let cgroup = node.root().join("proc/self/cgroup");
    write_file(
        &cgroup,
        "0::/system.slice/slurmstepd.scope/job_1/step_extern/user\n",
    );
    node.prolog(&Job::new(1)).success();
    assert_eq!(node.ask(&["status"])["watched"], false);

    fs::remove_file(cgroup).unwrap();
    node.healthcheck().success();
    await_watcher(&node);
}

#[test]
fn it_sits_out_a_typo_in_the_configuration() {
    let (node, controller) = watched();
    let sound = fs::read_to_string(node.config()).unwrap();
    write_file(node.config(), format!("typo\n{sound}"));
    until("it has noticed", || node.watcher().is_none());
    node.xid(0, 79);
    write_file(node.config(), sound);
    await_rescue(&controller);
}
