use rig::{Board, Node, gpuvet, run};

use crate::controller::Controller;
use crate::{assert_says, node, suffer};

fn status(node: &Node) -> String {
    node.run(&["status"]).success()
}

#[test]
fn a_healthy_node_is_one_line_with_no_probe_and_no_call_to_slurm() {
    let node = Node::new(Board::H100);
    assert_eq!(
        status(&node),
        "n1: nothing is known (no hook has run here yet)"
    );
    assert!(!node.state_dir().exists());

    node.prolog(&rig::Job::new(7)).success();
    let (probes, calls) = (node.probes(), node.slurm_calls());
    assert_says(&status(&node), "1 job running, not watched)");
    assert_eq!(status(&node).lines().count(), 1);
    assert_eq!((node.probes(), node.slurm_calls()), (probes, calls));
}

#[test]
fn it_says_what_holds_the_node_since_when_and_what_to_run() {
    let node = node();
    let controller = Controller::start(&node);
    let before = jiff::Timestamp::now();
    suffer(&node, 3, 79);

    let answer = node.ask(&["status"]);
    assert_eq!(answer["held"], true);
    assert_eq!(answer["holds"][0]["remedy"], "reboot");
    assert_eq!(answer.text("/holds/0/gpu/uuid"), node.uuid(3));
    assert!(
        answer
            .text("/holds/0/since")
            .parse::<jiff::Timestamp>()
            .unwrap()
            >= before
    );
    assert_eq!(answer["slurm"]["standing"], "our-drain");
    assert_eq!(answer.text("/reason"), controller.reason().unwrap());

    let text = status(&node);
    assert_says(&text, "Slurm: drained: gpuvet: Xid 79 GPU3");
    assert_says(&text, "Next:  the node waits for an administrator");
    assert_says(&text, "Run:   gpuvet repair, which reboots it");
    node.configure("repair.allow = 'reboot'");
    assert_says(&status(&node), "the health check starts a reboot");
    controller.others_hung(3, 0);
    assert_says(&status(&node), "no reboot yet: more than drain.budget");
}

#[test]
fn holds_behind_a_foreign_reason_show_and_its_escapes_do_not() {
    let node = node();
    let controller = Controller::start(&node);
    controller.drain("fan swap \x1b[2J");
    suffer(&node, 3, 64);
    node.links_down(1, [4]);
    node.healthcheck().success();

    let text = status(&node);
    for words in ["Xid 64", "link 4 down", "somebody else's reason: fan swap"] {
        assert_says(&text, words);
    }
    assert_says(&text, "if the node is resumed, these holds drain it again");
    assert!(!node.ask(&["status"]).text("/slurm/reason").contains('\x1b'));

    controller.resume();
    assert_says(&status(&node), "the next hook drains the node");
}

#[test]
fn with_the_controller_down_the_holds_still_show() {
    let node = node();
    suffer(&node, 0, 119);
    let answer = node.ask(&["status"]);
    assert_eq!(answer["held"], true);
    assert_says(answer.text("/slurm_error"), "sinfo failed");
}

#[test]
fn an_administrators_resume_shows_before_any_hook_has_run() {
    let node = node();
    let controller = Controller::start(&node);
    suffer(&node, 0, 119);
    controller.resume();
    assert_eq!(node.ask(&["status"])["held"], false);
}

#[test]
fn a_healed_node_that_will_not_resume_by_itself_says_how() {
    let node = node().with_config("repair.resume = false");
    let controller = Controller::start(&node);
    suffer(&node, 0, 119);
    node.boot();
    node.healthcheck().success();

    assert!(controller.reason().is_some());
    let text = status(&node);
    assert_says(&text, "stays drained, because repair.resume is off");
    assert_says(&text, "Run:   scontrol update nodename=n1 state=resume");

    node.configure("repair.resume = true\npaths.nvml-library = '/nonexistent/libnvidia-ml.so.1'");
    node.healthcheck();
    assert_says(&status(&node), "once it can read NVML");
}

#[test]
fn another_machine_does_not_speak_for_a_node() {
    let (login, neighbour) = (Node::new(Board::NoGpu), node());
    suffer(&neighbour, 0, 79);
    for machine in [&login, &neighbour] {
        let state_dir = machine.state_dir();
        machine.configure(&format!(
            "paths.state-dir = {state_dir:?}\npaths.host-root = {:?}",
            machine.root()
        ));
        for command in ["status", "clear"] {
            let outcome = run(gpuvet(&[command, "--node", "n3", "--config"]).arg(machine.config()));
            assert_eq!(outcome.code, 2, "{outcome}");
            assert_says(&outcome.stderr, "run the command on n3");
        }
    }
    assert!(!login.state_dir().exists() && !login.root().join("run/gpuvet").exists());
    assert_eq!(neighbour.ask(&["status"])["held"], true);
}

#[test]
fn before_any_hook_slurms_address_for_the_node_decides() {
    let node = Node::new(Board::T4);
    let is_at = |address| node.stub("scontrol", &format!("echo NodeName=n1 NodeAddr={address}"));
    for command in [&["status"][..], &["clear"], &["pause", "--end"]] {
        // This address is kept for documentation, and nothing is sent to it.
        is_at("203.0.113.3");
        let outcome = node.run(command);
        assert_eq!(outcome.code, 2, "{outcome}");
        assert_says(&outcome.stderr, "run the command on n1");

        is_at("127.0.0.1");
        let outcome = node.run(command);
        assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));

        node.stub("scontrol", "exit 1");
        let outcome = node.run(command);
        assert_eq!(outcome.code, 0, "{outcome}");
        assert_says(&outcome.stderr, "may not be n1");
    }
    assert!(!node.state_dir().exists());
}

#[test]
fn a_login_node_takes_no_other_name_even_after_a_pause() {
    let login = Node::new(Board::NoGpu);
    let unnamed = |arguments: &[&str]| run(gpuvet(arguments).arg("--config").arg(login.config()));
    login.configure(&format!(
        "paths.state-dir = {:?}\npaths.host-root = {:?}",
        login.state_dir(),
        login.root()
    ));
    unnamed(&["pause", "--end"]).success();
    assert!(!login.state_dir().exists());
    unnamed(&["pause", "--for", "1h"]).success();
    assert_eq!(login.run(&["status"]).code, 2);
    assert_eq!(
        login.run(&["check"]).success(),
        unnamed(&["check"]).success()
    );
}
