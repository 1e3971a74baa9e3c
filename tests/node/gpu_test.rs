//! `gpuvet test`, on the simulated CUDA driver.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rig::cuda_sim::{Effect, Fault, Scenario, Stage, StuckBit};
use rig::{Answer, Board, Node};
use serde_json::Value;

use crate::support::{assert_contains, is_unchecked, start, subject, text, variant};

const QUICK: &[&str] = &["test"];
const FULL: &[&str] = &["test", "--full"];

/// Half an H100 board.
fn node(change: impl FnOnce(&mut Scenario)) -> Node {
    let node = variant(Board::H100, 4, |_| {});
    node.install_cuda(change);
    node
}

fn with_fault(fault: Fault) -> Node {
    node(|cuda| cuda.faults.push(fault))
}

/// Asserts every finding, each as `GPU2 compute: certain` for a drain, or `node cuda: warning`.
#[track_caller]
fn assert_finds(node: &Node, command: &[&str], expected: &[&str]) -> Answer {
    let answer = node.ask(command);
    let line = |finding: &Value| {
        let gravity = finding["certainty"].as_str().unwrap_or("warning");
        let (subject, signal) = (subject(&finding["gpu"]), text(&finding["signal"]));
        format!("{subject} {signal}: {gravity}")
    };
    let found: Vec<String> = answer.list("/findings").iter().map(line).collect();
    assert_eq!(found, expected, "{answer}");
    let drains = expected.iter().any(|line| !line.ends_with("warning"));
    assert_eq!(answer.code, i32::from(drains), "{answer}");
    answer
}

fn tested(answer: &Answer) -> Vec<String> {
    let tested = answer.list("/tested").iter();
    tested.map(|it| subject(&it["gpu"])).collect()
}

fn in_a_job(node: &Node, arguments: &[&str], gpus: &str) -> Command {
    let mut command = node.command(arguments);
    command.env("SLURM_JOB_ID", "7");
    if !gpus.is_empty() {
        command.env("CUDA_VISIBLE_DEVICES", gpus);
    }
    command
}

#[test]
fn a_healthy_node_gets_one_line_a_process_for_each_gpu_and_no_state() {
    let node = node(|_| {});
    let outcome = node.run(QUICK);
    assert_eq!(outcome.success(), "n1: healthy in the quick test of 4 GPUs");
    assert_eq!(outcome.stderr, "");
    assert_eq!(node.cuda_inits(), ["0", "1", "2", "3"]);
    assert!(!node.state_dir().exists());

    let answer = node.ask(QUICK);
    assert_eq!(answer["tested"][3]["multiprocessors"]["tested"], 4);
    assert_eq!(answer.get("bandwidth"), None);
}

#[test]
fn the_full_test_times_every_path_and_shows_its_progress() {
    let node = node(|cuda| cuda.gpus[1].peer_gb_per_s[2] = Some(350.0));
    let answer = assert_finds(&node, FULL, &[]);
    let line = |it: &Value| {
        let (from, to) = (subject(&it["from"]), subject(&it["to"]));
        format!("{from} {to} {} {}", it["gb_per_s"], it["nominal_gb_per_s"])
    };
    let paths: Vec<String> = answer.list("/bandwidth").iter().map(line).collect();
    assert_eq!(paths.len(), 4 * 2 + 4 * 3);
    for path in [
        "GPU1 GPU2 350.0 450.0",
        "GPU2 GPU1 370.0 450.0",
        "node GPU0 55.0 63.0",
    ] {
        assert!(paths.contains(&path.to_owned()), "{paths:?}");
    }
    assert_eq!(answer.list("/not_checked"), [Value::Null; 0]);

    let outcome = node.run(FULL);
    assert_contains(
        &outcome.stdout,
        "GPU1  55/63  370/450  -        350/450  370/450\n",
    );
    assert_contains(&outcome.stderr, "timing copies on 20 paths");
}

#[test]
fn a_stuck_bit_is_found_with_either_value_and_with_or_without_kernels() {
    for has_jit in [true, false] {
        let node = node(|cuda| {
            cuda.has_jit = has_jit;
            for (gpu, value) in [(1, false), (2, true)] {
                let byte = 3 << 20;
                cuda.gpus[gpu].stuck_bit = Some(StuckBit { byte, value });
            }
        });
        let found = [
            "GPU1 memory-pattern: certain",
            "GPU2 memory-pattern: certain",
        ];
        let answer = assert_finds(&node, QUICK, &found);
        assert_eq!(is_unchecked(&answer, "compute", "GPU0"), !has_jit);
        assert_eq!(node.cuda_inits(), ["0", "1", "1", "2", "2", "3"]);
    }
}

#[test]
fn only_the_full_test_reaches_the_far_end_of_the_memory() {
    let node = variant(Board::H100, 2, |_| {});
    node.install_cuda(|cuda| {
        let (byte, value) = (270 << 20, true);
        // Copies are quicker than kernels that run on the host.
        cuda.has_jit = false;
        cuda.gpus[1].memory_bytes = 300 << 20;
        cuda.gpus[1].stuck_bit = Some(StuckBit { byte, value });
    });
    assert_finds(&node, QUICK, &[]);
    assert_finds(&node, FULL, &["GPU1 memory-pattern: certain"]);
}

#[test]
fn a_multiprocessor_that_miscalculates_is_named() {
    let node = node(|cuda| cuda.gpus[3].wrong_multiprocessor = Some(6));
    let answer = assert_finds(&node, QUICK, &["GPU3 compute: certain"]);
    assert_contains(answer.text("/findings/0/message"), "on SM 6");
    assert_contains(answer.text("/reason"), "gpuvet: test GPU3 gives wrong data");
}

#[test]
fn an_error_drains_only_if_it_repeats_while_another_gpu_passes() {
    for (fault, found) in [
        (Stage::HostCopy.fails(214), "GPU2 cuda: certain"),
        (Stage::Init.fails(999), "GPU2 cuda: inferred"),
        (Stage::Launch.fails(719), "GPU2 memory-pattern: inferred"),
        (Stage::HostCopy.fails(214).once(), "GPU2 cuda: warning"),
    ] {
        assert_finds(&with_fault(fault.on_gpu(2)), QUICK, &[found]);
    }
    let everywhere = [0, 1, 2, 3].map(|gpu| format!("GPU{gpu} memory-pattern: warning"));
    let node = with_fault(Stage::Launch.fails(700));
    assert_finds(&node, QUICK, &everywhere.each_ref().map(String::as_str));
}

#[test]
fn a_hang_names_its_gpu_and_a_bind_that_blocks_only_warns() {
    let node = node(|cuda| {
        cuda.faults
            .push(Stage::Context.suffers(Effect::Hang).on_gpu(0));
        cuda.faults.push(Stage::Bind.suffers(Effect::Hang));
    });
    node.configure("test.timeout = '5s'");
    let answer = assert_finds(
        &node,
        FULL,
        &["GPU0 cuda: inferred", "node multicast: warning"],
    );
    assert_eq!(answer.list("/bandwidth").len(), 3 * 2 + 3 * 2);
}

#[test]
fn a_gpu_that_is_busy_or_cannot_be_tested_is_not_checked() {
    let node = node(|cuda| {
        cuda.faults.push(Stage::Context.fails(46).on_gpu(0));
        cuda.faults.push(Stage::Allocate.fails(2).on_gpu(1));
        cuda.faults
            .push(Stage::HostCopy.suffers(Effect::Crash).on_gpu(2));
        cuda.gpus[3].is_prohibited = true;
    });
    let answer = assert_finds(&node, FULL, &[]);
    for gpu in ["GPU0", "GPU1", "GPU2", "GPU3"] {
        assert!(is_unchecked(&answer, "cuda", gpu), "{answer}");
    }
    assert_eq!(node.cuda_inits(), ["0", "1", "2", "3"]);
    assert_contains(&node.run(QUICK).success(), "n1: nothing was tested: ");
}

#[test]
fn scarce_memory_is_tested_as_far_as_it_goes() {
    let node = node(|cuda| {
        cuda.gpus[0].used_bytes = 5 << 19;
        cuda.gpus[1].largest_block = 3 << 20;
    });
    let answer = assert_finds(&node, FULL, &[]);
    assert!(is_unchecked(&answer, "memory-pattern", "GPU0"));
    let covered = answer["tested"][1]["memory_bytes"]["tested"]
        .as_u64()
        .unwrap();
    assert!((2_900_000..=3 << 20).contains(&covered), "{covered}");
}

#[test]
fn a_node_that_is_set_up_wrongly_is_blamed_in_place_of_its_gpus() {
    let node = with_fault(Stage::Init.fails(802));
    let answer = assert_finds(&node, QUICK, &["node cuda: warning"]);
    assert_contains(answer.text("/findings/0/message"), "Fabric Manager");

    let node = with_fault(Stage::Init.fails(999));
    std::fs::remove_file(node.root().join("dev/nvidia-uvm")).unwrap();
    let answer = assert_finds(&node, QUICK, &["node cuda: warning"]);
    assert_contains(answer.text("/findings/0/message"), "nvidia-uvm");
}

#[test]
fn it_needs_the_library_but_not_the_kernel_log() {
    let node = node(|_| {});
    std::fs::remove_file(node.root().join("dev/kmsg")).unwrap();
    assert!(is_unchecked(
        &assert_finds(&node, QUICK, &[]),
        "kernel-log",
        "node"
    ));

    std::fs::remove_file(node.dir().join("libcuda.so.1")).unwrap();
    let outcome = node.run(QUICK);
    assert_eq!(outcome.code, 2);
    assert_contains(&outcome.stderr, "paths.cuda-library");
}

#[test]
fn bad_copies_blame_the_gpu_that_they_have_in_common() {
    let pair = node(|cuda| cuda.gpus[2].corrupts_copies_to = vec![1]);
    let answer = assert_finds(&pair, FULL, &["GPU2 copies: certain"]);
    assert_contains(answer.text("/reason"), "from GPU2 to GPU1");
    assert_eq!(answer.list("/bandwidth").len(), 19);

    let receiver = node(|cuda| {
        cuda.gpus
            .iter_mut()
            .for_each(|it| it.corrupts_copies_to = vec![3])
    });
    assert_finds(&receiver, FULL, &["GPU3 copies: certain"]);

    let fault = Stage::PeerCopy.fails(220).on_gpu(0);
    assert_finds(&with_fault(fault), FULL, &["GPU0 copies: certain"]);
    assert_finds(&with_fault(fault.once()), FULL, &["GPU0 copies: warning"]);
    assert_eq!(
        with_fault(Stage::PeerCopy.fails(220)).ask(FULL)["verdict"],
        "warning"
    );
}

#[test]
fn speed_only_warns_and_a_pair_without_peer_access_is_not_timed() {
    let slow = node(|cuda| {
        cuda.gpus[3].host_gb_per_s = 45.0;
        cuda.gpus[0].peer_gb_per_s[1] = None;
    });
    let answer = assert_finds(&slow, FULL, &["GPU3 bandwidth: warning"]);
    assert!(is_unchecked(&answer, "copies", "node"));
    assert_eq!(answer.list("/bandwidth").len(), 19);

    let all_slow = node(|cuda| cuda.gpus.iter_mut().for_each(|it| it.host_gb_per_s = 28.0));
    assert_finds(&all_slow, FULL, &["node bandwidth: warning"]);
    // The same speed is right for a link of half the width.
    all_slow.edit(|nvml| nvml.gpus.iter_mut().for_each(|it| it.pcie.width = 8));
    assert_finds(&all_slow, FULL, &[]);
}

#[test]
fn multicast_that_fails_names_the_fabric_manager_and_a_stall_is_sat_out() {
    let node = with_fault(Stage::Bind.fails(401));
    let answer = assert_finds(&node, FULL, &["node multicast: warning"]);
    assert_contains(answer.text("/findings/0/message"), "Fabric Manager");

    node.install_cuda(|cuda| {
        cuda.faults.push(Stage::Bind.fails(401));
        cuda.gpus[2].has_multicast = false;
    });
    assert_finds(&node, FULL, &[]);
    assert_finds(&with_fault(Stage::Bind.fails(802).once()), FULL, &[]);
}

#[test]
fn it_leaves_alone_another_jobs_gpus_and_those_in_mig_mode() {
    let node = with_fault(Stage::Init.fails(214).on_gpu(1));
    node.edit(|nvml| nvml.gpus[3].mig = Some(true));
    start(&node, 1, "1");
    let answer = assert_finds(&node, FULL, &[]);
    assert_eq!(node.cuda_inits(), ["0", "2"]);
    assert!(is_unchecked(&answer, "cuda", "GPU1") && is_unchecked(&answer, "cuda", "GPU3"));
    assert!(is_unchecked(&answer, "copies", "node"));
}

#[test]
fn in_a_job_it_tests_that_jobs_gpus_and_prints_one_line() {
    let node = with_fault(Stage::HostCopy.fails(214).on_gpu(1));
    start(&node, 7, "2,3");
    let uuids = format!("{},{}", node.uuid(2), node.uuid(3));
    for gpus in ["2,3", &uuids, "2,3,9,0", ""] {
        let answer = rig::run(in_a_job(&node, QUICK, gpus).arg("--json")).answer();
        assert_eq!(tested(&answer), ["GPU2", "GPU3"], "{gpus}");
    }

    let outcome = rig::run(&mut in_a_job(&node, QUICK, "0,1"));
    assert_eq!(
        (outcome.code, outcome.stdout.lines().count()),
        (1, 1),
        "{outcome}"
    );
    assert_contains(
        &outcome.stdout,
        "n1: failed in the quick test of 2 GPUs: GPU1",
    );

    let mut second_task = in_a_job(&node, QUICK, "2,3");
    second_task
        .env("SLURM_LOCALID", "1")
        .env("SLURM_GPUS_ON_NODE", "2");
    assert!(rig::run(&mut second_task).is_silent_success());
    let with_its_own_gpu = rig::run(second_task.env("CUDA_VISIBLE_DEVICES", "3"));
    assert_contains(&with_its_own_gpu.stdout, "test of 1 GPU");
}

#[test]
fn a_gpu_that_an_earlier_test_still_has_gets_no_second_process() {
    let node = node(|_| {});
    let lock = format!("run/gpuvet/test-{}.lock", node.uuid(1));
    node.write(&lock, "");
    let stuck = std::fs::File::open(node.root().join(lock)).unwrap();
    stuck.lock().unwrap();
    assert!(is_unchecked(
        &assert_finds(&node, QUICK, &[]),
        "cuda",
        "GPU1"
    ));
    assert_eq!(node.cuda_inits(), ["0", "2", "3"]);
}

#[test]
fn it_keeps_off_a_gpu_with_a_process_that_is_neither_its_jobs_nor_the_nodes() {
    let node = node(|_| {});
    let processes = [
        ("/usr/lib/xorg/Xorg", 0, "/"),
        ("/usr/bin/python", 1000, "/slurm/uid_1000/job_7/step_0"),
        ("/usr/bin/python", 2000, "/slurm/uid_2000/job_8/step_0"),
    ];
    for (gpu, (program, uid, cgroup)) in processes.into_iter().enumerate() {
        let pid = 4_190_000 + gpu as u32;
        node.spawn(rig::Process {
            pid,
            parent: 1,
            name: "",
            program,
            uid,
            cgroup,
            state: 'S',
            started: 5000,
        });
        node.edit(|nvml| nvml.gpus[gpu].processes.push(rig::sim::Process::new(pid)));
    }
    assert_eq!(tested(&node.ask(QUICK)), ["GPU0", "GPU3"]);
    let answer = rig::run(in_a_job(&node, QUICK, "0,1,2").arg("--json")).answer();
    assert_eq!(tested(&answer), ["GPU0", "GPU1"]);
    assert!(is_unchecked(&answer, "cuda", "GPU2"));
}

#[test]
fn a_site_can_drain_on_its_warnings_but_not_on_a_gpu_that_is_busy() {
    let node = node(|cuda| {
        cuda.gpus[3].host_gb_per_s = 14.0;
        cuda.faults.push(Stage::Context.fails(46).on_gpu(0));
    });
    node.configure("checks.drain-on = ['test']");
    assert_finds(&node, FULL, &["GPU3 bandwidth: inferred"]);
}

#[test]
fn the_sites_checks_are_not_run_as_an_ordinary_user() {
    let node = node(|_| {});
    let check = node.script("ib", "echo permission denied; exit 2");
    node.configure(&format!("checks.site.ib.command = [{check:?}]"));
    // The build directory may be closed to others.
    let program = node.dir().join("gpuvet");
    rig::run(Command::new("cp").arg(rig::built("gpuvet")).arg(&program)).success();
    let mut test = Command::new(program);
    test.args(node.command(&["test", "--json"]).get_args());
    if rustix::process::geteuid().is_root() {
        assert_finds(&node, QUICK, &["node site: inferred"]);
        test.uid(1000).gid(1000);
    }
    let answer = rig::run(test.env_clear()).answer();
    assert_eq!(answer["verdict"], "healthy");
    assert!(is_unchecked(&answer, "site", "node"));
}
