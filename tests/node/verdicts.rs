//! Whose fault it was, and what the job's user is told.

use jiff::Unit;
use jiff::civil::DateTime;
use rig::{Board, Call, Job, Node, code};

use crate::support::{assert_contains, nvlink_5, start, verdict};

const DRAINED: bool = true;
const IN_SERVICE: bool = false;

/// Runs a job that fails on GPUs 0 to 3 of 8.
#[track_caller]
fn assert_verdict(during: impl FnOnce(&Node), expected: &str, is_drained: bool) {
    let node = Node::new(Board::H100);
    let epilog = node.run_job(&Job::new(1).exit(1), || during(&node));
    assert_eq!(
        (&*verdict(&node, 1), epilog.code == 1),
        (expected, is_drained)
    );
}

fn xids(gpu: usize, codes: &[u32]) -> impl FnOnce(&Node) {
    move |node| codes.iter().for_each(|code| node.xid(gpu, *code))
}

/// What the plugin would print at the end of one of job 1's steps.
fn told(node: &Node) -> String {
    node.run(&["step", "end", "--job", "1"]).success()
}

#[test]
fn a_failure_with_no_gpu_error_is_not_blamed_on_anything() {
    assert_verdict(|_| {}, "none", IN_SERVICE);
    // A cancel alone logs this.
    assert_verdict(xids(1, &[45]), "none", IN_SERVICE);
}

#[test]
fn a_bad_pointer_is_the_programs_even_if_a_timeout_follows() {
    assert_verdict(
        xids(1, &[31, 43, 109, 45]),
        "application: xid 31 on GPU1",
        IN_SERVICE,
    );
}

#[test]
fn an_ambiguous_error_is_shown_but_decides_nothing() {
    assert_verdict(xids(1, &[109]), "unknown: xid 109 on GPU1", IN_SERVICE);
}

#[test]
fn the_root_of_a_cascade_is_not_its_first_line() {
    assert_verdict(
        xids(2, &[45, 13, 94, 48, 63, 45]),
        "hardware: xid 48 on GPU2",
        DRAINED,
    );
    assert_verdict(
        xids(2, &[119, 119, 120]),
        "hardware: xid 120 on GPU2",
        DRAINED,
    );
}

#[test]
fn a_cascade_that_a_health_check_cuts_in_two_has_the_same_root() {
    let cascade = |node: &Node| {
        xids(2, &[13, 94])(node);
        node.healthcheck().success();
        xids(2, &[48, 45])(node);
    };
    assert_verdict(cascade, "hardware: xid 48 on GPU2", DRAINED);
}

#[test]
fn a_contained_error_is_blamed_but_does_not_drain() {
    assert_verdict(xids(0, &[94]), "hardware: xid 94 on GPU0", IN_SERVICE);
}

#[test]
fn a_pending_remap_drains_but_is_not_blamed() {
    let remap = |node: &Node| {
        node.xid(0, 63);
        node.edit(|scenario| scenario.gpus[0].remaps().pending = true);
    };
    assert_verdict(remap, "none", DRAINED);
}

#[test]
fn a_neighbours_fault_and_its_echo_are_not_this_jobs() {
    assert_verdict(xids(6, &[95]), "none", DRAINED);
    assert_verdict(|node| node.links_down(6, [3]), "none", DRAINED);
    let lost_with_an_echo = |node: &Node| {
        xids(1, &[74, 45])(node);
        node.xid(6, 79);
    };
    assert_verdict(lost_with_an_echo, "none", DRAINED);
}

#[test]
fn a_fault_of_the_whole_node_is_every_gpu_jobs() {
    let sxid = "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): 20034, Fatal, Link 41 LTSSM Fault Up";
    assert_verdict(
        |node| node.log(sxid),
        "hardware: sxid 20034 on node",
        DRAINED,
    );
}

#[test]
fn a_fault_that_logs_nothing_is_found_by_the_epilogs_probe() {
    assert_verdict(
        |node| node.links_down(1, [3]),
        "hardware: nvlink on GPU1",
        DRAINED,
    );
    let lose = |node: &Node| node.edit(|scenario| scenario.lose_gpu(3, code::UNKNOWN));
    assert_verdict(lose, "hardware: gpus on GPU3", DRAINED);
}

#[test]
fn a_dead_link_outranks_the_program_error_that_it_caused() {
    let both = |node: &Node| {
        node.xid(1, 31);
        node.links_down(1, [3]);
    };
    assert_verdict(both, "hardware: nvlink on GPU1", DRAINED);
}

#[test]
fn a_job_that_hung_until_its_time_ran_out_looks_like_a_success_but_is_not_one() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1).exit(0), || {
        node.later(3540);
        node.xid(0, 119);
        node.later(86_400);
    });
    assert_eq!(verdict(&node, 1), "hardware: xid 119 on GPU0");
    let at_stake = node.ask(&["job", "1"])["runs"][0]["gpu_hours"].as_f64();
    assert_eq!(at_stake.map(f64::round), Some(4.0));
}

#[test]
fn a_node_that_only_echoes_another_nodes_fault_stays_silent() {
    let node = Node::new(Board::Gb200);
    let job = start(&node, 1, "0,1,2,3");
    node.xid_saying(0, 145, &nvlink_5("RLW_SRC_TRACK Nonfatal"));
    xids(0, &[31, 45])(&node);
    assert_eq!(told(&node), "");
    node.epilog(&job.exit(1)).success();
    assert_eq!(node.ask(&["job", "1"])["cause"], "unknown");
    assert!(node.slurm_calls().is_empty());
}

#[test]
fn an_error_belongs_to_the_job_that_held_the_gpu_then() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1), || node.xid(0, 94));
    node.later(60);
    node.xid(1, 31);
    node.run_job(&Job::new(2), || {});
    assert_eq!(verdict(&node, 1), "hardware: xid 94 on GPU0");
    assert_eq!(verdict(&node, 2), "none");
}

#[test]
fn a_fault_just_after_the_end_amends_the_record_however_late_it_is_read() {
    for (delay, expected) in [(1, "hardware: xid 79 on GPU0"), (60, "none")] {
        let node = Node::new(Board::L40s);
        node.run_job(&Job::new(1).exit(1), || {}).success();
        node.later(delay);
        node.xid(0, 79);
        node.later(3600);
        node.prolog(&Job::new(2));
        assert_eq!(verdict(&node, 1), expected);
        assert_eq!(verdict(&node, 2), "none");
    }
}

#[test]
fn a_fault_just_after_the_end_is_the_next_jobs_once_that_has_started() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(1), || {}).success();
    node.prolog(&Job::new(2)).success();
    node.xid(0, 79);
    node.epilog(&Job::new(2));
    assert_eq!(verdict(&node, 1), "none");
    assert_eq!(verdict(&node, 2), "hardware: xid 79 on GPU0");
}

#[test]
fn each_run_of_a_requeued_job_has_its_own_verdict() {
    let node = Node::new(Board::L40s);
    start(&node, 1, "0");
    node.xid(0, 94);
    // Slurm has already raised the count when the epilog of a requeued run starts.
    let requeued = Job::new(1).gpus("0").restarts(1);
    node.epilog(&requeued).success();
    node.run_job(&requeued, || {}).success();

    let answer = node.ask(&["job", "1"]);
    let causes: Vec<_> = answer
        .list("/runs")
        .iter()
        .map(|run| &run["cause"])
        .collect();
    assert_eq!(causes, ["hardware", "none"]);
    assert_eq!(answer["cause"], "none");
}

#[test]
fn a_user_hears_of_each_incident_once() {
    let node = Node::new(Board::L40s);
    start(&node, 1, "0,1");
    node.xid(0, 31);
    let bug = told(&node);
    assert_contains(&bug, "Xid 31 GPU0");
    assert!(!bug.contains("hardware fault"), "{bug}");

    node.xid(1, 79);
    assert_eq!(told(&node).matches("hardware fault").count(), 1);
    node.xid(1, 119);
    assert_eq!(told(&node), "");
}

#[test]
fn a_job_that_ends_well_after_an_uncontained_error_is_warned_of_its_results() {
    for (codes, is_suspect) in [([48, 95], true), ([48, 94], false)] {
        let node = Node::new(Board::L40s);
        let job = start(&node, 1, "0");
        xids(0, &codes)(&node);
        let at_the_steps_end = told(&node);
        node.epilog(&job.exit(0));
        for text in [at_the_steps_end, node.run(&["job", "1"]).success()] {
            assert_eq!(text.contains("results are suspect"), is_suspect, "{text}");
        }
    }
}

#[test]
fn a_cascade_that_a_steps_end_cuts_in_two_blames_nobody_new() {
    let reboot = "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)";
    let neighbours_loss = |node: &Node| {
        node.xid(6, 79);
        told(node);
        node.xid_saying(1, 154, reboot);
    };
    assert_verdict(neighbours_loss, "none", DRAINED);

    let bad_pointer = |node: &Node| {
        node.xid(1, 31);
        told(node);
        node.later(1);
        node.xid(1, 109);
        assert_eq!(told(node), "");
    };
    assert_verdict(bad_pointer, "application: xid 31 on GPU1", IN_SERVICE);

    let remote_loss = |node: &Node| {
        node.xid_saying(0, 145, &nvlink_5("RLW_SRC_TRACK Nonfatal"));
        told(node);
        node.later(1);
        node.xid(0, 31);
        assert_eq!(told(node), "");
    };
    assert_verdict(remote_loss, "unknown: xid 145 on GPU0", IN_SERVICE);
}

#[test]
fn a_driver_that_a_neighbours_gpu_took_down_proves_nothing_about_this_job() {
    let refuse = |node: &Node| node.inject(Call::Init.fails(code::GPU_IS_LOST));
    assert_verdict(refuse, "hardware: gpus on node", DRAINED);
    let with_a_culprit = |node: &Node| {
        node.xid(6, 79);
        refuse(node);
    };
    assert_verdict(with_a_culprit, "unknown: gpus on node", DRAINED);
}

#[test]
fn a_link_that_the_epilog_found_up_did_not_kill_its_job() {
    let node = Node::new(Board::H100);
    node.run_job(&Job::new(1), || {}).success();
    node.later(5);
    node.links_down(0, [3]);
    assert_eq!(node.prolog(&Job::new(2)).code, 1);
    assert_eq!(verdict(&node, 1), "none");
}

#[test]
fn in_dry_run_mode_a_job_let_onto_a_bad_gpu_is_not_told_that_all_was_well() {
    let node = Node::new(Board::H100).with_config("mode = 'dry-run'");
    node.links_down(0, [3]);
    node.run_job(&Job::new(1), || assert_eq!(told(&node), ""));
    node.run_job(&Job::new(2).gpus("4"), || {});
    assert_eq!(verdict(&node, 1), "unknown: nvlink on GPU0");
    assert_eq!(verdict(&node, 2), "none");
}

#[test]
fn a_victim_is_not_then_sent_to_look_for_a_bug() {
    let node = Node::new(Board::L40s);
    start(&node, 1, "0,1");
    node.xid(0, 79);
    assert_contains(&told(&node), "hardware fault");
    node.later(600);
    node.xid(1, 31);
    assert_eq!(told(&node), "");
}

#[test]
fn a_checkpoint_must_be_older_than_an_uncontained_error_before_the_root() {
    let node = Node::new(Board::L40s);
    start(&node, 1, "0,1");
    node.xid(0, 95);
    node.later(7200);
    node.xid(1, 79);
    let (at_the_steps_end, report) = (told(&node), node.run(&["job", "1"]).success());
    assert_eq!(verdict(&node, 1), "hardware: xid 79 on GPU1");

    let after =
        |text: &str, opening, length| text.split_once(opening).unwrap().1[..length].to_owned();
    let time = |opening| after(&report, opening, 19).parse::<DateTime>().unwrap();
    let checkpoint = time("older than ");
    assert_eq!(
        time("Root:     ")
            .duration_since(checkpoint)
            .round(Unit::Minute)
            .unwrap()
            .as_mins(),
        120
    );
    assert_eq!(
        after(&at_the_steps_end, "older than ", 5),
        checkpoint.strftime("%R").to_string()
    );
}
