//! A state directory that is full, read-only, damaged, or written by a newer release.

use std::fs;

use rig::{Hook, Job, Node, Outcome, run};
use serde_json::Value;

use crate::{UNCONTAINED_ERROR, assert_turns_jobs_away, under, used_node};

const READ_ONLY: &str = r#"mount --bind -o ro "$STATE" "$STATE""#;
const FULL: &str =
    r#"mount -t tmpfs -o size=4k none "$STATE" && head -c 4096 /dev/zero >"$STATE/ballast""#;

/// Runs a prolog that alone sees the state directory as `mount` leaves it.
fn prolog_after(mount: &str, node: &Node, job: u32) -> Outcome {
    let script = format!(r#"{mount} && exec "$0""#);
    let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", &script];
    let mut prolog = under(&unshare, &node.hook(Hook::Prolog, &Job::new(job)));
    run(prolog.env("STATE", node.state_dir()))
}

fn held_node() -> Node {
    let node = used_node();
    node.xid(2, UNCONTAINED_ERROR);
    assert_turns_jobs_away(&node, "Xid 95 GPU2");
    // From here on, only what was saved knows of the fault.
    node.wrap_log(0);
    node
}

#[test]
fn a_directory_that_cannot_be_written_neither_drains_nor_forgets() {
    for (mount, cause) in [(READ_ONLY, "Read-only"), (FULL, "No space")] {
        let node = used_node();
        let healthy = prolog_after(mount, &node, 2);
        assert_eq!(healthy.code, 0, "{healthy}");
        assert!(healthy.stderr.contains(cause), "{healthy}");

        node.xid(2, UNCONTAINED_ERROR);
        assert_eq!(prolog_after(mount, &node, 3).code, 1);
        node.wrap_log(0);
        assert_eq!(prolog_after(mount, &node, 4).code, 1);

        // Once the directory works again, the hold moves home and no longer depends on /run.
        assert_turns_jobs_away(&node, "Xid 95 GPU2");
        fs::remove_dir_all(node.root().join("run/gpuvet")).unwrap();
        assert_turns_jobs_away(&node, "Xid 95 GPU2");
    }
}

#[test]
fn a_hold_in_a_read_only_directory_stands() {
    assert_eq!(prolog_after(READ_ONLY, &held_node(), 2).code, 1);
}

#[test]
fn a_file_in_the_directorys_place_neither_drains_nor_forgets() {
    let node = Node::new(rig::Board::H100);
    fs::write(node.state_dir(), "in the way").unwrap();
    assert_eq!(node.prolog(&Job::new(1)).code, 0);
    node.xid(2, UNCONTAINED_ERROR);
    assert_turns_jobs_away(&node, "Xid 95 GPU2");
    node.wrap_log(0);
    assert_turns_jobs_away(&node, "Xid 95 GPU2");
}

#[test]
fn damaged_state_keeps_its_holds_and_raises_no_others() {
    let damages: [&[u8]; 4] = [b"", br#"{"version":1,"gener"#, &[0; 4096], b"[1, 2]"];
    for damage in damages {
        for (node, expected) in [(used_node(), 0), (held_node(), 1)] {
            for name in ["state.json", "state.json.spare"] {
                fs::write(node.state_dir().join(name), damage).unwrap();
            }
            let first = node.prolog(&Job::new(2));
            assert_eq!(first.code, expected, "{first}");
            assert!(first.stderr.contains("damaged"), "{first}");

            let second = node.prolog(&Job::new(3));
            assert_eq!(second.code, expected, "{second}");
            assert!(!second.stderr.contains("damaged"), "{second}");
        }
    }
}

#[test]
fn a_gpu_that_vanishes_in_a_power_cut_drains_although_the_state_is_torn() {
    let node = used_node();
    fs::write(node.state_dir().join("state.json"), [0; 4096]).unwrap();
    node.unplug(7);
    node.boot();
    assert_turns_jobs_away(&node, "missing");
}

#[test]
fn newer_state_is_honoured_and_never_overwritten() {
    for (node, expected) in [(used_node(), 0), (held_node(), 1)] {
        let file = node.state_dir().join("state.json");
        let mut saved: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        saved["version"] = 99.into();
        saved["state"]["novelty"] = true.into();
        fs::write(&file, saved.to_string()).unwrap();

        let prolog = node.prolog(&Job::new(2));
        assert_eq!(prolog.code, expected, "{prolog}");
        assert!(prolog.stderr.contains("newer gpuvet"), "{prolog}");

        node.xid(0, 79);
        assert_turns_jobs_away(&node, "Xid 79 GPU0");
        node.wrap_log(0);
        assert_turns_jobs_away(&node, "Xid 79 GPU0");
        assert_eq!(fs::read_to_string(file).unwrap(), saved.to_string());
    }
}

#[test]
fn half_a_line_in_the_history_hides_no_other_record() {
    let node = used_node();
    fs::write(
        node.state_dir().join("history.jsonl"),
        r#"{"version":1,"ti"#,
    )
    .unwrap();
    node.run_job(&Job::new(2).exit(1), || node.xid(0, UNCONTAINED_ERROR));
    let history = node.run(&["history"]).success();
    assert!(history.contains("Xid 95 GPU0"), "{history}");
}

#[test]
fn uneventful_jobs_neither_fill_the_disk_nor_push_faults_out() {
    const MEGABYTE: usize = 1_000_000;
    let node = used_node();
    node.run_job(&Job::new(2).exit(1), || node.xid(0, 94));
    let runs = node.state_dir().join("runs.jsonl");
    let one_run = fs::read_to_string(&runs).unwrap();

    for job in 3..9 {
        // Stands in for the thousands of jobs between two rotations.
        fs::write(&runs, one_run.repeat(4 * MEGABYTE / one_run.len() + 1)).unwrap();
        node.run_job(&Job::new(job), || ()).success();
        assert!(fs::metadata(&runs).unwrap().len() < 2 * one_run.len() as u64);
    }

    let entries = fs::read_dir(node.state_dir()).unwrap();
    let sizes = entries.map(|entry| entry.unwrap().metadata().unwrap().len() as usize);
    assert!(sizes.sum::<usize>() < 5 * MEGABYTE);
    assert_eq!(node.ask(&["job", "2"])["cause"], "hardware");
}

#[test]
fn what_was_learnt_while_the_directory_was_away_joins_what_it_had() {
    let node = used_node();
    (2..9).for_each(|job| drop(node.run_job(&Job::new(job), || ())));
    let (home, away) = (node.state_dir(), node.dir().join("away"));
    node.xid(1, 64);
    node.healthcheck().success();
    node.boot();
    fs::remove_dir_all(node.root().join("run")).unwrap();

    fs::rename(&home, &away).unwrap();
    std::os::unix::fs::symlink(&home, &home).unwrap();
    node.xid(2, UNCONTAINED_ERROR);
    assert_turns_jobs_away(&node, "Xid 95 GPU2");
    node.wrap_log(0);
    fs::remove_file(&home).unwrap();
    fs::rename(&away, &home).unwrap();
    node.healthcheck().success();

    fs::remove_dir_all(node.root().join("run")).unwrap();
    for command in ["status", "history"] {
        let printed = node.run(&[command]).success();
        assert!(
            printed.contains("Xid 64") && printed.contains("Xid 95"),
            "{printed}"
        );
    }
}

#[test]
fn a_mount_that_vanishes_hides_no_hold() {
    let node = held_node();
    fs::rename(node.state_dir(), node.dir().join("away")).unwrap();
    assert_turns_jobs_away(&node, "Xid 95 GPU2");
}

#[test]
fn a_decision_that_a_reboot_would_undo_is_no_success() {
    for command in [&["clear"][..], &["pause", "--for", "1h"]] {
        let node = held_node();
        let script = format!(r#"{READ_ONLY} && exec "$0" "$@""#);
        let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", &script];
        let outcome = run(under(&unshare, &node.command(command)).env("STATE", node.state_dir()));
        assert_eq!(outcome.code, 2, "{outcome}");
        assert!(outcome.stderr.contains("a reboot may undo it"), "{outcome}");
    }
}

#[test]
fn a_mistake_in_the_configuration_hides_no_hold() {
    let node = held_node();
    let sound = fs::read_to_string(node.config()).unwrap();
    for mistake in ["[repair]\nalow = 'reset'\n", "[drain\n"] {
        fs::write(node.config(), format!("{sound}\n{mistake}")).unwrap();
        assert_turns_jobs_away(&node, "Xid 95 GPU2");
    }
}

/// Makes the state directory unreadable for a while, as a mount that has failed is.
fn while_away(node: &Node, during: impl FnOnce()) {
    let (home, away) = (node.state_dir(), node.dir().join("away"));
    fs::rename(&home, &away).unwrap();
    std::os::unix::fs::symlink(&home, &home).unwrap();
    during();
    fs::remove_file(&home).unwrap();
    fs::rename(&away, &home).unwrap();
}

#[test]
fn an_outage_on_a_healthy_node_loses_neither_its_jobs_nor_its_place_in_the_log() {
    let node = used_node();
    node.xid(1, UNCONTAINED_ERROR);
    node.run(&["clear"]).success();
    node.prolog(&Job::new(2)).success();
    while_away(&node, || {
        node.prolog(&Job::new(3).gpus("4")).success();
        node.later(60);
        node.xid(0, 79);
        node.healthcheck().success();
    });
    node.epilog(&Job::new(2).exit(1));
    assert_eq!(node.ask(&["job", "2"])["cause"], "hardware");
}

#[test]
fn a_mirror_that_fell_behind_cannot_lose_a_later_hold() {
    let node = used_node();
    let obstacle = node.root().join("run/gpuvet/state.json.new");
    fs::create_dir(&obstacle).unwrap();
    for _ in 0..10 {
        node.later(10);
        node.healthcheck().success();
    }
    fs::remove_dir(obstacle).unwrap();
    while_away(&node, || {
        node.xid(2, UNCONTAINED_ERROR);
        node.healthcheck().success();
    });
    node.wrap_log(0);
    assert_turns_jobs_away(&node, "Xid 95 GPU2");
}
