//! What ends a hold, and what does not.

use std::fs;

use rig::{Call, Hook, Job, until_some};

use crate::controller::Controller;
use crate::{admits, assert_says, node, suffer};

#[test]
fn a_reboot_ends_a_hold_unless_it_is_for_service() {
    for (xid, is_ended) in [(119, true), (79, true), (64, false)] {
        let node = node();
        suffer(&node, 0, xid);
        assert!(!admits(&node));
        node.boot();
        assert_eq!(node.ask(&["check"]).code == 0, is_ended, "Xid {xid}");
        assert_eq!(admits(&node), is_ended, "Xid {xid}");
    }
}

#[test]
fn another_gpu_in_that_slot_ends_a_hold_for_service() {
    let node = node();
    suffer(&node, 2, 64);
    for (gpu, is_ended) in [(5, false), (2, true)] {
        let uuid = format!("GPU-0000000{gpu}-aaaa-bbbb-cccc-000000000000");
        node.edit(|scenario| scenario.gpus[gpu].uuid = uuid);
        node.boot();
        assert_eq!(admits(&node), is_ended, "GPU{gpu} replaced");
    }
}

#[test]
fn not_checked_is_not_repaired() {
    let node = node();
    node.edit(|scenario| scenario.gpus[0].remaps().failed = true);
    assert!(!admits(&node));
    node.edit(|scenario| scenario.gpus[0].memory.remaps = None);
    assert!(!admits(&node));
    node.heal();
    assert!(admits(&node));
}

#[test]
fn a_flapping_link_needs_a_person() {
    let node = node();
    for is_forgiven in [true, true, false] {
        node.links_down(0, [0]);
        assert!(!admits(&node));
        node.heal();
        node.later(600);
        assert_eq!(admits(&node), is_forgiven);
    }
    let check = node.ask(&["check"]);
    assert_eq!(check["remedy"], "service");
    assert_says(check.text("/reason"), "third time in a day");
}

#[test]
fn a_hold_behind_a_foreign_reason_outlasts_that_reasons_resume() {
    let node = node();
    let controller = Controller::start(&node);
    controller.drain("fan swap");
    suffer(&node, 3, 119);
    assert_eq!(controller.reason().unwrap(), "fan swap");

    controller.resume();
    assert!(!admits(&node));
    assert_says(&controller.reason().unwrap(), "gpuvet: Xid 119 GPU3");

    controller.resume();
    assert!(admits(&node));
}

#[test]
fn a_restart_just_after_an_answer_does_not_pass_for_a_resume() {
    let node = node();
    let controller = Controller::start(&node);
    suffer(&node, 3, 119);
    controller.crash_after_the_next_answer();
    node.healthcheck().success();
    assert!(!admits(&node));
    assert_says(&controller.reason().unwrap(), "gpuvet: Xid 119 GPU3");
}

#[test]
fn a_prolog_that_left_the_gpus_to_a_repair_probes_if_the_hold_ends_meanwhile() {
    let node = node();
    let controller = Controller::start(&node);
    suffer(&node, 3, 119);
    let repair = fs::File::create(node.root().join("run/gpuvet/repair.lock")).unwrap();
    repair.lock().unwrap();
    node.links_down(0, [0]);
    let probes = node.probes();
    assert!(!admits(&node));
    assert_eq!(node.probes(), probes);

    let (gpuvet, config) = (rig::built("gpuvet"), node.config());
    controller.after_the_next_answer(&format!("{gpuvet:?} clear --node n1 --config {config:?}"));
    assert!(!admits(&node));
    assert_says(&controller.reason().unwrap(), "link 0 down");
}

#[test]
fn a_health_check_that_slurm_will_kill_in_its_probe_drains_for_the_log_first() {
    let node = node().with_config("timeouts.probe = '1h'");
    let controller = Controller::start(&node);
    node.inject(Call::Init.hangs());
    node.xid(2, 119);

    let mut check = node.hook(Hook::Healthcheck, &Job::new(0)).spawn().unwrap();
    let reason = until_some("the node is drained", || {
        controller.reason().filter(|reason| !reason.is_empty())
    });
    check.kill().unwrap();
    check.wait().unwrap();
    assert_says(&reason, "Xid 119 GPU2");
}

#[test]
fn slurms_own_reason_for_our_fault_is_ours_unless_a_person_came_between() {
    for (reasons, is_ours) in [
        (&["Kill task failed"][..], true),
        (
            &["Kill task failed (JobId=7 StepId=0) : Not responding"],
            true,
        ),
        (
            &["gres/gpu count reported lower than configured (7 < 8)"],
            true,
        ),
        (&["Kill task failed, see ticket 4711"], false),
        (&["ticket 4711", "Kill task failed"], false),
    ] {
        let node = node();
        let controller = Controller::start(&node);
        suffer(&node, 0, 119);
        for reason in reasons {
            node.healthcheck().success();
            controller.drain(reason);
        }
        node.boot();
        node.healthcheck().success();
        assert_eq!(controller.reason().is_none(), is_ours, "{reasons:?}");
    }

    let node = node();
    let controller = Controller::start(&node);
    controller.drain("Kill task failed");
    node.healthcheck().success();
    assert!(controller.reason().is_some());
}

#[test]
fn a_wait_of_an_hour_needs_a_person_and_still_ends_with_a_good_reading() {
    let node = node().with_config("repair.allow = 'reboot'");
    let controller = Controller::start(&node);
    node.edit(|scenario| scenario.gpus[0].fabric().state = 2);
    for (seconds, words) in [
        (0, "should clear by itself"),
        (3599, "by itself"),
        (1, "needs service"),
    ] {
        node.later(seconds);
        node.healthcheck().success();
        assert_says(&controller.reason().unwrap(), words);
    }
    node.heal();
    node.healthcheck().success();
    assert_eq!((controller.reason(), controller.reboots()), (None, 0));
}

#[test]
fn a_long_wait_does_not_stand_in_the_way_of_a_reboot() {
    let node = node();
    let controller = Controller::start(&node);
    node.edit(|scenario| scenario.gpus[0].fabric().state = 2);
    suffer(&node, 1, 79);
    node.later(7200);
    node.healthcheck().success();
    assert_says(&controller.reason().unwrap(), "needs reboot");
}

#[test]
fn one_slow_probe_holds_the_node_but_blames_no_job_on_hardware() {
    let node = node();
    node.run_job(&Job::new(1), || {
        node.configure("timeouts.probe = '200ms'");
        node.inject(Call::Init.hangs());
        node.healthcheck().success();
        assert_eq!(node.ask(&["status"])["held"], true);
        node.heal();
        node.configure("timeouts.probe = '30s'");
    })
    .success();
    assert_eq!(node.ask(&["job", "1"])["cause"], "unknown");
}
