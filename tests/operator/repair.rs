//! Repairs that go wrong, or are cut off.

use std::fs;

use rig::{Board, Call, Node, code, until, write_file};

use crate::controller::Controller;
use crate::{admits, assert_says, node, suffer};

/// A node whose reset and verification run these shell texts in its directory.
fn equipped(reset: &str, verify: &str) -> (Node, Controller) {
    let node = node();
    let controller = Controller::start(&node);
    let script = |name, body| node.script(name, &format!("cd {:?}; {body}", node.dir()));
    let (reset, verify) = (script("site-reset", reset), script("site-verify", verify));
    node.configure(&format!(
        "repair = {{ reset-command = [{reset:?}], verify-command = [{verify:?}] }}"
    ));
    (node, controller)
}

fn repair_is_running(node: &Node) -> bool {
    let status = node.run(&["status"]).success();
    status.contains("a repair is running now")
}

#[test]
fn only_the_fault_that_outlasts_a_reboot_is_sent_for_service() {
    let (node, controller) = equipped("true", "true");
    node.links_down(5, [1]);
    suffer(&node, 0, 119);
    node.run(&["repair"]).success();
    node.boot();
    node.run(&["repair"]).success();
    node.healthcheck().success();

    let reason = controller.reason().unwrap();
    assert_says(&reason, "GPU5");
    assert_says(&reason, "a reboot did not help");
    assert_eq!(node.ask(&["status"]).list("/holds").len(), 1);
}

#[test]
fn a_failed_verification_outlasts_a_damaged_state() {
    let (node, controller) = equipped("true", "false");
    node.configure(&format!(
        "repair.reset-command = [{:?}]",
        node.reset_command()
    ));
    node.remap_pending(1);
    node.run(&["repair"]).success();

    write_file(node.state_dir().join("state.json"), "{");
    node.healthcheck();
    assert_says(&controller.reason().unwrap(), "failed verification");
    assert!(!admits(&node));
}

#[test]
fn the_verification_waits_for_a_job_that_got_in_meanwhile() {
    let (node, controller) = equipped("true", "touch verified");
    suffer(&node, 0, 79);
    node.run(&["repair"]).success();
    node.boot();

    node.stub("squeue", "echo 7");
    assert_says(&node.run(&["repair"]).stderr, "still has jobs: 7");
    assert!(!node.dir().join("verified").exists());

    node.stub("squeue", "true");
    node.run(&["repair"]).success();
    assert!(node.dir().join("verified").exists());
    assert_eq!(controller.reason(), None);
}

#[test]
fn a_reset_that_outlives_its_repair_gets_no_company() {
    let linger = "kill -KILL $PPID; while [ -e linger ]; do sleep 0.1; done";
    let (node, controller) = equipped(&format!("[ ! -e linger ] || {{ {linger}; }}"), "true");
    write_file(node.dir().join("linger"), "");
    suffer(&node, 0, 119);
    node.command(&["repair"]).output().unwrap();

    assert!(repair_is_running(&node));
    assert_says(&node.run(&["repair"]).stderr, "another repair is running");

    fs::remove_file(node.dir().join("linger")).unwrap();
    until("the reset has ended", || !repair_is_running(&node));
    node.run(&["repair"]).success();
    assert_eq!(controller.reason(), None);
}

#[test]
fn a_daemon_that_the_reset_starts_keeps_no_lock() {
    let daemon = "exec 3<&0; while [ -e site-reset ]; do sleep 0.1; done <&3 &";
    let (node, _controller) = equipped(daemon, "false");
    suffer(&node, 0, 119);
    assert_says(&node.run(&["repair"]).success(), "failed verification");
    assert!(!repair_is_running(&node));
}

#[test]
fn a_node_that_forgets_its_reboot_is_not_rebooted_for_ever() {
    let (node, controller) = equipped("true", "true");
    node.configure("expect.gpus = 8");
    node.unplug(7);
    fs::remove_dir_all(node.state_dir()).unwrap();
    node.run(&["repair"]).success();

    node.boot();
    fs::remove_dir_all(node.state_dir()).unwrap();
    node.configure("repair.allow = 'reboot'");
    node.healthcheck().success();
    until("the repair has decided", || {
        controller.reboots() > 1 || controller.reason().unwrap().contains("needs service")
    });
    assert_eq!(controller.reboots(), 1);
}

#[test]
fn a_reboot_that_timed_out_may_still_happen_and_is_verified() {
    let (node, controller) = equipped("true", "false");
    controller.on_reboot("echo 'error: Socket timed out on send/recv operation' >&2; exit 1");
    suffer(&node, 0, 79);
    assert_eq!(node.run(&["repair"]).code, 2);

    node.boot();
    node.run(&["repair"]).success();
    assert_says(&controller.reason().unwrap(), "failed verification");
}

#[test]
fn the_history_says_why_a_reboot_never_came() {
    let (node, controller) = equipped("true", "true");
    controller.on_reboot("echo 'error: Requested operation not supported' >&2; exit 1");
    suffer(&node, 0, 79);
    assert_eq!(node.run(&["repair"]).code, 2);
    assert_says(&node.run(&["history"]).success(), "RebootProgram");
}

#[test]
fn a_rehearsal_says_that_a_paused_node_would_not_be_repaired() {
    let (node, _controller) = equipped("true", "true");
    suffer(&node, 0, 119);
    node.run(&["pause", "--for", "1h"]).success();
    let rehearsal = node.run(&["repair", "--dry-run"]).success();
    assert_says(
        &rehearsal,
        "could not start now: the node is in dry-run mode or paused",
    );
}

#[test]
fn links_get_as_long_to_train_after_a_reset_as_after_a_boot() {
    for has_trained in [true, false] {
        let (node, controller) = equipped("true", "true");
        suffer(&node, 3, 119);
        node.configure(&format!(
            "repair.reset-command = [{:?}]",
            reset_to(&node, |node| node.links_down(2, 0..18))
        ));
        assert_says(&node.run(&["repair"]).success(), "under way");
        assert_eq!(controller.reboots(), 0);

        if has_trained {
            node.heal();
        }
        node.later(301);
        node.run(&["repair"]).success();
        assert_eq!(
            (controller.reason().is_none(), controller.reboots()),
            (has_trained, usize::from(!has_trained))
        );
    }
}

/// A reset command after which the simulated GPUs are as `change` leaves them.
fn reset_to(node: &Node, change: impl FnOnce(&Node)) -> std::path::PathBuf {
    let (now, after) = (node.scenario_file(), node.dir().join("after-the-reset"));
    let before = node.scenario();
    change(node);
    fs::copy(&now, &after).unwrap();
    node.edit(|scenario| *scenario = before);
    node.script("changing-reset", &format!("cp {after:?} {now:?}"))
}

#[test]
fn a_node_stays_out_until_the_mig_set_up_that_a_reset_destroyed_is_back() {
    let node = Node::new(Board::A100Unbridged);
    let set_mig_up = || node.edit(|scenario| scenario.gpus[1].enable_mig(7));
    set_mig_up();
    let controller = Controller::start(&node);
    node.healthcheck().success();
    suffer(&node, 0, 119);
    node.configure(&format!(
        "repair.reset-command = [{:?}]",
        reset_to(&node, Node::heal)
    ));
    node.run(&["repair"]).success();
    for _ in 0..3 {
        assert_says(&controller.reason().unwrap(), "lost its MIG set-up");
        node.later(86_400);
        node.healthcheck().success();
    }

    set_mig_up();
    node.healthcheck().success();
    assert_eq!(controller.reason(), None);
}

fn with_mig() -> (Node, Controller) {
    let node = Node::new(Board::A100Unbridged).with_config("timeouts.slurm = '60s'");
    node.edit(|scenario| scenario.gpus[1].enable_mig(7));
    let controller = Controller::start(&node);
    node.healthcheck().success();
    (node, controller)
}

#[test]
fn mig_must_come_back_after_a_repair_by_hand_unless_the_node_is_cleared() {
    let repairs: [fn(&Node); 3] = [
        |node| {
            suffer(node, 0, 79);
            node.boot();
        },
        |node| {
            node.remap_pending(0);
            node.healthcheck().success();
        },
        // The first look after the boot ends the hold, but cannot read the GPUs yet.
        |node| {
            suffer(node, 0, 79);
            node.boot_ago(10);
            node.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
            node.healthcheck().success();
            node.later(1800);
        },
    ];
    for repair in repairs {
        let (node, controller) = with_mig();
        repair(&node);
        node.heal();
        for _ in 0..2 {
            node.healthcheck().success();
            assert_says(&controller.reason().unwrap(), "lost its MIG set-up");
        }
        node.run(&["clear"]).success();
        node.healthcheck().success();
        assert_eq!(controller.reason(), None);
    }
}

#[test]
fn mig_that_was_switched_off_before_the_fault_or_after_the_resume_need_not_come_back() {
    for is_before in [true, false] {
        let (node, controller) = with_mig();
        if is_before {
            node.heal();
            node.healthcheck().success();
        }
        suffer(&node, 0, 79);
        node.boot();
        node.healthcheck().success();
        assert_eq!(controller.reason(), None);
        node.heal();
        node.healthcheck().success();
        assert_eq!(controller.reason(), None);
    }
}

#[test]
fn a_refused_reset_names_what_holds_the_gpus() {
    let (node, _controller) = equipped("echo 'In use by another client'; exit 255", "true");
    for (pid, name, file) in [
        (812, "nv-hostengine", "/dev/nvidia3"),
        (813, "sshd", "/dev/null"),
    ] {
        node.write(&format!("proc/{pid}/comm"), name);
        let files = node.root().join(format!("proc/{pid}/fd"));
        fs::create_dir(&files).unwrap();
        std::os::unix::fs::symlink(file, files.join("5")).unwrap();
    }
    suffer(&node, 0, 119);
    node.run(&["repair"]).success();
    assert_says(
        &node.run(&["history"]).success(),
        "held open by nv-hostengine (pid 812)\n",
    );
}
