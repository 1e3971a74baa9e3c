//! `--dry-run`, `check`, `status` and the metrics say what the real hooks then do.

use std::fs;

use rig::{Hook, Job, Node, run};

use crate::controller::Controller;
use crate::{admits, node, suffer};

/// Asks for every prediction, lets a real prolog run, and compares. Returns what that prolog did.
#[track_caller]
fn assert_foretold(node: &Node, controller: &Controller) -> (bool, bool) {
    let metrics = node.dir().join("gpuvet.prom");
    node.configure(&format!("paths.metrics-file = {metrics:?}"));
    let before = controller.reason();
    let rehearsal = run(node.hook(Hook::Prolog, &Job::new(7)).arg("--dry-run")).success();
    let check = node.run(&["check"]).stdout;
    assert_eq!(
        controller.reason(),
        before,
        "a prediction changed something"
    );

    let turns_away = !admits(node);
    let drains = controller.reason() != before;
    assert_eq!(
        rehearsal.contains("would requeue job 7"),
        turns_away,
        "{rehearsal}"
    );
    assert_eq!(rehearsal.contains("would drain"), drains, "{rehearsal}");
    if node.ask(&["status"])["mode"] == "enforce" {
        assert_eq!(check.contains("would drain"), drains, "{check}");
    }
    assert_eq!(node.ask(&["status"])["held"], turns_away);
    let held = format!("\ngpuvet_held {}\n", u8::from(turns_away));
    assert!(fs::read_to_string(metrics).unwrap().contains(&held));
    (turns_away, drains)
}

#[test]
fn for_a_new_fault() {
    let node = node();
    let controller = Controller::start(&node);
    node.xid(0, 79);
    assert_eq!(assert_foretold(&node, &controller), (true, true));
}

#[test]
fn in_a_storm() {
    let node = node().with_config("drain.budget = 1");
    let controller = Controller::start(&node);
    controller.others_hung(1, 5);
    node.unplug(7);
    assert_eq!(assert_foretold(&node, &controller), (false, false));
}

#[test]
fn behind_somebody_elses_drain() {
    let node = node();
    let controller = Controller::start(&node);
    controller.drain("ticket 4711");
    node.xid(0, 79);
    assert_eq!(assert_foretold(&node, &controller), (true, false));
}

#[test]
fn after_an_administrators_resume() {
    let node = node();
    let controller = Controller::start(&node);
    suffer(&node, 0, 119);
    controller.resume();
    assert_eq!(assert_foretold(&node, &controller), (false, false));
}

#[test]
fn during_a_pause() {
    let node = node();
    let controller = Controller::start(&node);
    suffer(&node, 0, 79);
    node.run(&["pause", "--for", "2h"]).success();
    assert_eq!(assert_foretold(&node, &controller), (false, false));
}

#[test]
fn status_knows_of_an_unread_fault_a_pause_that_has_run_out_and_a_reboot() {
    let node = node();
    let is_held = || node.ask(&["status"])["held"] == true;
    node.xid(0, 79);
    assert!(is_held() && !admits(&node));
    node.run(&["pause", "--for", "2h"]).success();
    assert!(!is_held());
    node.later(3 * 3600);
    assert!(is_held() && !admits(&node));
    node.boot();
    assert!(!is_held() && admits(&node));
}
