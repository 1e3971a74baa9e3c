//! The `processes` check. A process that may be killed waits out its 5 s first, so each test has several.

use std::os::unix::fs::symlink;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use rig::{Board, Call, Hook, Job, Node, Process, run, sim, write_file};

use crate::support::{
    assert_contains, assert_finds, assert_healthy, familiar, is_unchecked, start, verdict,
};

/// Above the pids that a test machine hands out.
const PID: u32 = 4_190_000;
const PYTHON: Process = Process {
    pid: PID,
    parent: 1,
    name: "python",
    program: "/usr/bin/python",
    uid: 1000,
    cgroup: "/",
    state: 'S',
    started: 5000,
};

fn node(leftover: &str) -> Node {
    familiar(Board::H100).with_config(&format!("processes.leftover = '{leftover}'"))
}

fn list(node: &Node, gpu: usize, process: sim::Process) {
    node.edit(|scenario| scenario.gpus[gpu].processes.push(process));
}

/// Shows a made-up process in `/proc` and on a GPU, with the pid `PID + gpu`.
fn leave(node: &Node, gpu: usize, process: Process) {
    let pid = PID + gpu as u32;
    node.spawn(Process { pid, ..process });
    list(node, gpu, sim::Process::new(pid));
}

fn end_all(node: &Node) {
    node.edit(|scenario| scenario.gpus.clone_from(&Board::H100.scenario("n1").gpus));
}

fn user() -> u32 {
    match rustix::process::geteuid().as_raw() {
        0 => 1000,
        ours => ours,
    }
}

/// A user's real process, which the node shows on a GPU for as long as it lives.
struct Sleeper(Child);

impl Sleeper {
    fn on(node: &Node, gpu: usize) -> Self {
        let child = Command::new("sleep")
            .arg("600")
            .uid(user())
            .spawn()
            .unwrap();
        let folder = format!("proc/{}", child.id());
        symlink(format!("/{folder}"), node.root().join(folder)).unwrap();
        let process = sim::Process {
            is_real: true,
            ..sim::Process::new(child.id())
        };
        list(node, gpu, process);
        Self(child)
    }

    fn lives(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The GPUs whose made-up processes a hook would kill.
fn would_kill(node: &Node, hook: Hook, job: &Job) -> Vec<u32> {
    let said = run(node.hook(hook, job).arg("--dry-run")).success();
    let pid = |line: &str| line.split_once("would kill pid ")?.1.parse::<u32>().ok();
    said.lines().filter_map(pid).map(|pid| pid - PID).collect()
}

#[test]
fn by_default_it_is_named_to_the_administrator_and_told_once_to_the_next_job() {
    let node = node("warn");
    node.run_job(&Job::new(1), || leave(&node, 2, PYTHON))
        .success();
    assert_contains(
        assert_finds(&node, &["GPU2 processes: warning"]).text("/findings/0/message"),
        "pid 4190002 (python, uid 1000) with 70.0 GiB, left by job 1",
    );
    assert_eq!(node.slurm_calls(), [""; 0]);

    start(&node, 2, "2");
    start(&node, 3, "3");
    let step = |job| node.run(&["step", "start", job, "--batch"]).success();
    let told = step("--job=2");
    assert_contains(&told, "GPU2 had a leftover process");
    assert_contains(&told, "70.0 GiB");
    for secret in ["python", "uid", "job 1"] {
        assert!(!told.contains(secret), "{told}");
    }
    assert_eq!([step("--job=2"), step("--job=3")], ["", ""]);
}

#[test]
fn only_a_hook_that_enforces_kills_and_the_history_says_so() {
    let node = node("kill");
    let job = Job::new(1).gpus("0").user(user());
    node.prolog(&job).success();
    let (mut running, mut left) = (Sleeper::on(&node, 0), Sleeper::on(&node, 1));
    node.stub("squeue", "echo 1");
    // The same user has a job running, which may have started both.
    node.healthcheck().success();
    assert!(running.lives() && left.lives());

    drop(running);
    node.run(&["pause", "--for", "1h"]).success();
    node.epilog(&job).success();
    node.run(&["pause", "--end"]).success();
    assert_finds(&node, &["GPU1 processes: warning"]);
    node.ask(&["snapshot"]);
    run(node.hook(Hook::Healthcheck, &job).arg("--dry-run")).success();
    assert!(left.lives());

    node.healthcheck().success();
    assert_eq!(left.0.wait().unwrap().signal(), Some(9));
    assert_healthy(&node);
    assert_contains(
        &node.run(&["history"]).success(),
        "killed a leftover process on GPU1",
    );
}

#[test]
fn whatever_could_be_the_systems_or_a_running_jobs_is_not_killed() {
    let node = node("kill");
    write_file(node.root().join("etc/login.defs"), "UID_MIN 2000\n");
    let ending = Job::new(1).gpus("0,1,2,3,4,5,6").user(2000);
    node.prolog(&ending).success();
    node.prolog(&Job::new(2).gpus("7").user(3000)).success();
    let of = |uid, cgroup| Process {
        uid,
        cgroup,
        ..PYTHON
    };
    let cases = [
        of(2000, "/"),
        of(3000, "/slurm/uid_3000/job_1/step_0"),
        of(1999, "/"),
        of(65534, "/"),
        of(3000, "/user.slice"),
        of(2000, "/slurm/uid_2000/job_99/step_0"),
        of(2000, "/"),
    ];
    for (gpu, process) in cases.into_iter().enumerate() {
        leave(&node, gpu, process);
    }
    list(&node, 7, sim::Process::new(PID + 6));
    assert_eq!(would_kill(&node, Hook::Epilog, &ending), [0, 1]);

    // From here on they have had their time to go.
    node.configure("processes.leftover = 'warn'");
    node.epilog(&ending).success();
    node.configure("processes.leftover = 'kill'");
    for (jobs, victims) in [("2", &[0, 1, 5][..]), ("2 99", &[])] {
        node.stub("squeue", &format!("printf '%s\\n' {jobs}"));
        assert_eq!(would_kill(&node, Hook::Healthcheck, &ending), victims);
    }
}

#[test]
fn running_jobs_mps_and_the_nodes_own_programs_raise_no_alarm() {
    let node = node("drain");
    start(&node, 1, "0");
    let running = |program, uid| Process {
        program,
        uid,
        ..PYTHON
    };
    node.spawn(Process {
        pid: 900,
        ..running("/usr/sbin/slurmstepd", 0)
    });
    let strayed = Process {
        cgroup: "/system.slice/slurmstepd.scope/job_1/step_0/user/task_0",
        ..PYTHON
    };
    let unrecorded = Process {
        parent: 900,
        ..running("/usr/bin/python", 2000)
    };
    let cases = [
        PYTHON,
        strayed,
        unrecorded,
        running("/usr/bin/nvidia-cuda-mps-server", 2000),
        running("/usr/lib/xorg/Xorg", 0),
        running("/usr/bin/gpuvet", 0),
    ];
    for (gpu, process) in cases.into_iter().enumerate() {
        leave(&node, gpu, process);
    }
    assert!(node.healthcheck().is_silent_success());
    // A second job shares the first one's GPU.
    assert!(
        node.run_job(&Job::new(2).gpus("0"), || {})
            .is_silent_success()
    );
    assert_healthy(&node);
    assert_eq!(node.slurm_calls(), [""; 0]);
}

#[test]
fn it_holds_the_node_until_it_has_gone_however_often_that_happens() {
    let node = node("drain");
    for job in 1..=3 {
        let epilog = node.run_job(&Job::new(job).exit(1), || leave(&node, 2, PYTHON));
        assert_eq!(epilog.code, 1, "{epilog}");
        let answer = assert_finds(&node, &["GPU2 processes: service"]);
        assert_eq!(
            answer["reason"],
            "gpuvet: busy GPU2 has a leftover process (0000:3b:00), needs service, inferred"
        );
        assert_eq!(verdict(&node, job), "none");
        end_all(&node);
    }
    node.prolog(&Job::new(4)).success();
}

#[test]
fn in_doubt_it_only_warns() {
    let first_look = Node::new(Board::H100).with_config("processes.leftover = 'drain'");
    leave(&first_look, 2, PYTHON);
    first_look.healthcheck().success();

    let unmapped = node("drain");
    start(&unmapped, 1, "64");
    leave(&unmapped, 2, Process { uid: 7, ..PYTHON });

    let service = node("drain");
    let daemon = Process {
        uid: 0,
        cgroup: "/system.slice/nvidia-dcgm.service",
        ..PYTHON
    };
    leave(&service, 2, daemon);
    for node in [&first_look, &unmapped, &service] {
        assert_finds(node, &["GPU2 processes: warning"]);
    }
    first_look.stub("squeue", "true");
    assert_finds(&first_look, &["GPU2 processes: service"]);
}

#[test]
fn one_that_goes_while_the_epilog_waits_leaves_no_trace() {
    let node = node("drain");
    let job = start(&node, 1, "0");
    let sleeper = Sleeper::on(&node, 0);
    let before = node.probes();
    std::thread::scope(|scope| {
        let epilog = scope.spawn(|| node.epilog(&job));
        rig::until("the epilog has looked again", || node.probes() > before + 1);
        drop(sleeper);
        assert!(epilog.join().unwrap().is_silent_success());
    });
    assert!(node.ask(&["history"]).list("/entries").is_empty());
}

#[test]
fn one_that_will_not_die_needs_a_reboot_and_a_pid_in_other_hands_is_spared() {
    let node = node("kill");
    let job = start(&node, 1, "0,1");
    leave(&node, 0, PYTHON);
    let mut bystander = Sleeper::on(&node, 1);
    let pid = bystander.0.id();
    std::fs::remove_file(node.root().join(format!("proc/{pid}"))).unwrap();
    node.spawn(Process {
        pid,
        started: 1,
        ..PYTHON
    });

    let epilog = node.epilog(&job);
    assert_contains(&epilog.stderr, "that pid is now another process's");
    assert!(bystander.lives());
    assert_finds(
        &node,
        &["GPU0 processes: reboot", "GPU1 processes: warning"],
    );
    node.boot();
    end_all(&node);
    assert_healthy(&node);
}

#[test]
fn every_list_is_read_whatever_its_length_and_mig_instances_are_told_apart() {
    let node = Node::new(Board::A100Unbridged);
    node.edit(|scenario| scenario.gpus[0].enable_mig(2));
    node.healthcheck().success();
    let instance = &node.scenario().gpus[0].mig_instances[0].uuid;
    let job = Job::new(1).gpus("0").env("CUDA_VISIBLE_DEVICES", instance);
    node.prolog(&job).success();
    node.edit(|scenario| {
        let process = |pid, list, gpu_instance_id| sim::Process {
            list,
            gpu_instance_id,
            ..sim::Process::new(pid)
        };
        let compute = |pid, instance| process(pid, Call::ComputeProcesses, instance);
        scenario.gpus[0].processes = vec![compute(11, Some(1)), compute(12, Some(2))];
        scenario.gpus[1].processes = vec![process(13, Call::GraphicsProcesses, None)];
        scenario.gpus[2].processes = vec![compute(14, None), process(15, Call::MpsProcesses, None)];
        scenario.gpus[3].processes = (100..200).map(|pid| compute(pid, None)).collect();
    });
    let answer = node.ask(&["check"]);
    for (gpu, part) in ["process; pid 12 ", "pid 13", "pid 15", "and 96 more"]
        .iter()
        .enumerate()
    {
        assert_contains(answer.text(&format!("/findings/{gpu}/message")), part);
    }
}

#[test]
fn a_list_that_hangs_or_is_hidden_is_not_checked_and_drains_nothing() {
    let node = node("drain").with_config("timeouts.probe = '1h'");
    node.inject(Call::ComputeProcesses.hangs().on_gpu(3));
    assert!(is_unchecked(&assert_healthy(&node), "leftovers", "GPU3"));

    node.heal();
    node.write("proc/self/comm", "gpuvet\n");
    assert!(is_unchecked(&assert_healthy(&node), "leftovers", "GPU0"));
}
