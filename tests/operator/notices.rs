//! What a node publishes in its record, and how seldom it troubles Slurm for that.

use rig::{Board, Hook, Job, Node, Process, run, sim};

use crate::controller::Controller;
use crate::{admits, assert_says, node, suffer};

const SITES: &str = "rack 7, ticket 4711";

fn overheat(node: &Node, gpu: usize) {
    node.edit(|scenario| scenario.gpus[gpu].clock_reasons = 0x48);
}

fn check(node: &Node) {
    node.later(300);
    let outcome = node.healthcheck();
    assert!(outcome.is_silent_success(), "{outcome}");
}

fn writes(node: &Node) -> usize {
    node.slurm_calls().concat().matches(" Comment=").count()
}

#[test]
fn a_warning_is_written_once_restored_if_lost_and_withdrawn() {
    let node = node();
    let controller = Controller::start(&node);
    controller.set_text("Comment", SITES);
    overheat(&node, 1);
    node.run_job(&Job::new(1), || {}).success();
    assert_eq!(node.slurm_calls(), [""; 0]);
    let rehearsal = run(node.hook(Hook::Healthcheck, &Job::new(1)).arg("--dry-run"));
    assert_says(&rehearsal.success(), "would set n1's Comment to \"rack 7");

    check(&node);
    let published = controller.text("Comment");
    let notice = published.strip_prefix(&format!("{SITES}; ")).unwrap();
    assert_says(notice, "gpuvet: warning: thermal GPU1");
    check(&node);
    assert_eq!(writes(&node), 1);

    controller.set_text("Comment", "rack 8");
    check(&node);
    assert_eq!(controller.text("Comment"), format!("rack 8; {notice}"));

    node.heal();
    check(&node);
    assert_eq!(controller.text("Comment"), "rack 8");

    // A controller that restarts brings it back.
    controller.set_text("Comment", &published);
    check(&node);
    assert_eq!(controller.text("Comment"), SITES);
    check(&node);
    let calls = node.slurm_calls();
    check(&node);
    assert_eq!(node.slurm_calls(), calls);
}

#[test]
fn a_hold_is_published_only_for_what_its_reason_cannot_show() {
    let node = node();
    let controller = Controller::start(&node);
    suffer(&node, 0, 79);
    assert_eq!(writes(&node), 0);

    controller.drain("fan swap");
    node.epilog(&Job::new(1));
    let notice = controller.text("Comment");
    assert_says(&notice, "gpuvet: held: Xid 79 GPU0");
    assert!(!notice.contains("rma"), "{notice}");

    node.edit(|scenario| scenario.gpus[5].remaps().failed = true);
    check(&node);
    assert_says(&controller.text("Comment"), "held: remap GPU5 failed");
    assert_says(&controller.text("Comment"), " rma]");
}

#[test]
fn a_node_that_a_storm_spares_says_that_it_would_drain() {
    let node = node().with_config("drain.budget = 1");
    let controller = Controller::start(&node);
    controller.others_hung(1, 0);
    node.unplug(7);
    node.healthcheck().success();
    assert!(admits(&node));
    assert_says(&controller.text("Comment"), "gpuvet: would-drain: missing");
}

#[test]
fn the_setting_chooses_the_field_and_a_notice_follows_it() {
    let node = node().with_config("mode = 'dry-run'");
    let controller = Controller::start(&node);
    node.links_down(0, [1]);
    check(&node);
    assert_eq!(node.slurm_calls(), [""; 0]);

    for (setting, expected) in [
        ("comment", [true, false]),
        ("extra", [false, true]),
        ("off", [false, false]),
    ] {
        node.configure(&format!("cluster.publish = '{setting}'"));
        check(&node);
        let has_it = |field| controller.text(field).contains("would-drain: NVLink GPU0");
        assert_eq!(["Comment", "Extra"].map(has_it), expected, "{setting}");
    }
    assert_eq!(controller.reason(), None);

    let json = r#"{"rack": 7}"#;
    controller.set_text("Extra", json);
    node.configure("cluster.publish = 'extra'");
    assert_says(&node.healthcheck().stderr, "Extra is JSON");
    assert_eq!(controller.text("Extra"), json);
}

#[test]
fn a_pause_leaves_the_notice_as_it_was() {
    let node = node();
    let controller = Controller::start(&node);
    overheat(&node, 1);
    check(&node);
    let before = controller.text("Comment");
    node.run(&["pause", "--for", "2h"]).success();
    node.links_down(0, [1]);
    check(&node);
    assert_says(&before, "warning");
    assert_eq!(controller.text("Comment"), before);
}

#[test]
fn a_healthy_node_asks_nothing_even_at_its_first_boot() {
    let node = Node::new(Board::H100);
    node.boot_ago(60);
    check(&node);
    check(&node);
    assert_eq!(node.slurm_calls(), [""; 0]);
}

#[test]
fn a_site_checks_warning_stands_in_its_first_words_until_that_check_passes() {
    let node = node();
    let controller = Controller::start(&node);
    let site_check = |body| {
        let path = node.script("ib", body);
        node.configure(&format!("checks.site.ib.command = [{path:?}]"));
    };
    site_check("echo 7 errors; exit 1");
    check(&node);
    assert_says(&controller.text("Comment"), "warning: site ib: 7 errors [");
    site_check("echo 8 errors; exit 1");
    check(&node);

    site_check("true");
    node.configure("checks.site.ib.when = ['prolog']");
    check(&node);
    assert_eq!(writes(&node), 1);
    assert!(admits(&node));
    check(&node);
    assert_eq!(controller.text("Comment"), "");
}

#[test]
fn a_leftover_process_is_published_without_its_name_or_its_owner() {
    let node = node();
    let controller = Controller::start(&node);
    let pid = 4_190_000;
    node.spawn(Process {
        pid,
        parent: 1,
        name: "secret",
        program: "/home/secret/train",
        uid: 54321,
        cgroup: "/",
        state: 'S',
        started: 5000,
    });
    node.edit(|scenario| scenario.gpus[2].processes.push(sim::Process::new(pid)));
    check(&node);
    let expected = format!(
        "gpuvet: warning: busy GPU2 has a leftover process ({})",
        node.pci(2)
    );
    assert_eq!(
        controller.text("Comment").split(" [since=").next(),
        Some(&*expected)
    );
}
