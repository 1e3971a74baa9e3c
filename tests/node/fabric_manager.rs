//! The `fabric-manager` signal: a process that has died, never started, or been restarted.

use std::fs;

use rig::{Board, Call, Job, Node, Process, code};

use crate::support::{
    all_links_down, assert_contains, assert_finds, assert_healthy, familiar, is_unchecked, variant,
};

const GENUINE: Process = Process::FABRIC_MANAGER;
const RESTARTED: Process = Process {
    pid: 5000,
    started: 8_700_000,
    ..GENUINE
};
const USERS: Process = Process {
    uid: 1000,
    cgroup: "/user.slice/user-1000.slice/session-4.scope",
    ..GENUINE
};

fn still_joining(node: &Node) {
    node.edit(|scenario| {
        for gpu in &mut scenario.gpus {
            gpu.fabric().state = 2;
        }
    });
}

#[test]
fn one_that_has_died_is_waited_for_and_then_needs_a_reboot() {
    for board in [Board::A100, Board::H100, Board::B200] {
        let node = familiar(board);
        node.stop_fabric_manager();
        node.healthcheck().success();
        assert_finds(&node, &["node fabric: wait"]);
        node.later(300);
        assert_eq!(
            assert_finds(&node, &["node fabric: reboot"])["reason"],
            "gpuvet: Fabric Manager is not running, needs reboot, inferred"
        );

        node.boot();
        node.spawn(RESTARTED);
        assert_healthy(&node);
    }
}

#[test]
fn one_that_never_started_is_named_and_calls_for_no_repair() {
    let (a100, h100, b200) = (
        variant(Board::A100, 8, all_links_down),
        Node::new(Board::H100),
        Node::new(Board::B200),
    );
    still_joining(&h100);
    still_joining(&b200);
    for node in [a100, h100, b200] {
        node.stop_fabric_manager();
        node.healthcheck().success();
        node.later(600);
        let answer = node.ask(&["check"]);
        assert_eq!(answer["remedy"], "wait", "{answer}");
        assert_contains(answer.text("/reason"), "no Fabric Manager is running");

        node.later(3600);
        node.healthcheck().success();
        let text = node.run(&["check"]).stdout;
        assert_contains(&text, "needs service");
        assert_contains(&text, "Next:   systemctl status nvidia-fabricmanager");
    }
}

#[test]
fn neither_a_name_nor_a_program_proves_that_a_process_is_it() {
    let own_service =
        "/user.slice/user-1000.slice/user@1000.service/system.slice/nvidia-fabricmanager.service";
    for impostor in [
        USERS,
        Process {
            cgroup: own_service,
            ..USERS
        },
        Process {
            uid: 0,
            program: "/usr/bin/su",
            ..USERS
        },
        Process {
            state: 'Z',
            ..GENUINE
        },
    ] {
        let node = familiar(Board::H100);
        node.spawn(impostor);
        assert_finds(&node, &["node fabric: wait"]);
    }
}

#[test]
fn in_a_login_or_a_job_only_root_can_run_it() {
    for cgroup in [
        "/user.slice/user-600.slice/session-4.scope",
        "/system.slice/slurmstepd.scope/job_7/step_0/user/task_0",
        "/system.slice/n1_slurmstepd.scope/s5K1KKYAYG5D00/step_0",
        "/slurm/uid_600/job_7/step_0",
    ] {
        let node = Node::new(Board::H100);
        node.spawn(Process {
            uid: 600,
            cgroup,
            ..GENUINE
        });
        assert_finds(&node, &["node fabric: wait"]);
        node.spawn(Process {
            uid: 0,
            cgroup,
            ..GENUINE
        });
        assert_healthy(&node);
    }
}

#[test]
fn it_may_have_its_own_account_run_in_a_container_or_outlive_an_upgrade() {
    let node = Node::new(Board::H100);
    for process in [
        Process {
            uid: 4001,
            ..GENUINE
        },
        Process {
            uid: 998,
            cgroup: "/system.slice/docker-1f.scope",
            ..GENUINE
        },
        Process {
            program: "/usr/bin/nv-fabricmanager (deleted)",
            ..GENUINE
        },
    ] {
        node.spawn(process);
        assert!(!is_unchecked(
            &assert_healthy(&node),
            "fabric-manager",
            "node"
        ));
    }
}

#[test]
fn it_is_not_missed_where_other_processes_are_hidden() {
    let node = Node::new(Board::H100);
    node.stop_fabric_manager();
    fs::create_dir(node.root().join("proc/self")).unwrap();
    assert!(is_unchecked(
        &assert_healthy(&node),
        "fabric-manager",
        "node"
    ));

    node.write("proc/2/comm", "kthreadd\n");
    assert_finds(&node, &["node fabric: wait"]);
}

#[test]
fn it_is_not_missed_in_a_guest_whose_host_runs_it() {
    let guest = Node::new(Board::B200);
    guest.stop_fabric_manager();
    assert_healthy(&guest);

    let moved = familiar(Board::B200);
    moved.stop_fabric_manager();
    moved.edit(|scenario| *scenario = Board::B200.scenario("another host"));
    moved.healthcheck().success();
    assert_healthy(&moved);
}

#[test]
fn it_only_warns_where_no_gpu_uses_nvlink() {
    let node = variant(Board::H100, 8, |gpu| gpu.enable_mig(7));
    node.stop_fabric_manager();
    assert_finds(&node, &["node fabric: warning"]);
}

#[test]
fn a_driver_that_will_not_start_is_not_blamed_on_it() {
    let node = familiar(Board::H100);
    node.stop_fabric_manager();
    node.inject(Call::Init.fails(code::LIB_RM_VERSION_MISMATCH));
    assert_finds(&node, &["node gpus: reboot"]);
}

fn restarted(board: Board) -> Node {
    let node = familiar(board);
    node.stop_fabric_manager();
    node.spawn(RESTARTED);
    node
}

#[test]
fn a_restart_warns_until_the_gpus_may_have_joined_afresh() {
    let endings: [fn(&Node); 3] = [
        Node::boot,
        |node| drop(node.run(&["clear"]).success()),
        |node| {
            let joined = node.scenario();
            still_joining(node);
            node.healthcheck().success();
            node.edit(|scenario| *scenario = joined);
        },
    ];
    for end in endings {
        let node = restarted(Board::H100);
        node.run_job(&Job::new(1), || node.later(200_000)).success();
        let answer = assert_finds(&node, &["node fabric: warning"]);
        assert_contains(answer.text("/findings/0/message"), "NVLS multicast");
        end(&node);
        assert_healthy(&node);
    }
}

#[test]
fn a_restart_is_harmless_before_hopper_and_before_the_gpus_have_joined() {
    assert_healthy(&restarted(Board::A100));

    let node = Node::new(Board::H100);
    still_joining(&node);
    node.healthcheck().success();
    node.heal();
    node.stop_fabric_manager();
    node.spawn(RESTARTED);
    assert_healthy(&node);
}

#[test]
fn no_other_process_is_read_while_the_remembered_one_runs() {
    let node = familiar(Board::H100);
    // A search would prefer this one, as the newer, and take it for a restart.
    node.spawn(RESTARTED);
    assert_healthy(&node);
}
