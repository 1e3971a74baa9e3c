//! The metrics file and the alert rules, judged by Prometheus's own `promtool`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use rig::{Board, Job, Node, run};

const RULES: &str = "etc/gpuvet.rules.yml";

fn promtool(arguments: &[&str]) -> Command {
    let mut command = Command::new("promtool");
    command.args(arguments);
    command
}

fn file(node: &Node) -> PathBuf {
    node.dir().join("gpuvet.prom")
}

fn node() -> Node {
    let node = Node::new(Board::H100);
    node.configure(&format!("paths.metrics-file = {:?}", file(&node)));
    node
}

/// Asserts that promtool has no complaint, and that a line starts with each of `samples`.
#[track_caller]
fn assert_exports(node: &Node, samples: &[&str]) {
    let input = File::open(file(node)).unwrap();
    run(promtool(&["check", "metrics"]).stdin(input)).success();
    let page = fs::read_to_string(file(node)).unwrap();
    for sample in samples {
        assert!(
            page.contains(&format!("\n{sample}")),
            "no {sample}:\n{page}"
        );
    }
}

#[test]
fn the_file_follows_a_fault_from_start_to_end() {
    let node = node();
    node.healthcheck().success();
    assert_exports(&node, &["gpuvet_gpus 8", "gpuvet_held 0", "gpuvet_blind 0"]);
    let mode = fs::metadata(file(&node)).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o644, "node_exporter does not run as root");

    node.edit(|scenario| scenario.gpus[3].clock_reasons = 0x40);
    node.run_job(&Job::new(1).exit(1), || node.xid(3, 119));
    let gpu = node.pci(3);
    let hold = format!(r#"{{check="xid",gpu="{gpu}",remedy="reset"}}"#);
    assert_exports(
        &node,
        &[
            "gpuvet_held 1",
            "gpuvet_hardware_job_failures_total 1",
            &format!("gpuvet_hold_since_timestamp_seconds{hold}"),
            &format!(r#"gpuvet_warning{{check="thermal",gpu="{gpu}"}} 1"#),
        ],
    );

    node.run(&["clear"]).success();
    assert_exports(&node, &["gpuvet_held 0"]);
    assert!(!fs::read_to_string(file(&node)).unwrap().contains(&hold));
}

#[test]
fn two_holds_with_the_same_labels_are_one_sample() {
    let node = node();
    node.edit(|scenario| {
        scenario.gpus[0].memory.sram_threshold_exceeded = Some(true);
        scenario.gpus[0].memory.unrepairable = Some(true);
    });
    node.healthcheck().success();
    assert_eq!(node.ask(&["status"]).list("/holds").len(), 2);
    let page = fs::read_to_string(file(&node)).unwrap();
    assert_eq!(page.matches(r#"check="ecc""#).count(), 1, "{page}");
}

#[test]
fn a_pause_and_a_blind_node_show() {
    let node = node();
    node.run(&["pause", "--for", "1h"]).success();
    node.links_down(0, [0]);
    node.healthcheck().success();
    let would_hold = r#"gpuvet_dry_run_hold_since_timestamp_seconds{check="nvlink""#;
    assert_exports(&node, &["gpuvet_paused 1", "gpuvet_held 0", would_hold]);

    fs::remove_file(node.library()).unwrap();
    node.healthcheck().success();
    assert_exports(&node, &["gpuvet_blind 1"]);
}

#[test]
fn a_file_that_cannot_be_written_is_reported_and_stops_no_job() {
    let node = node();
    fs::create_dir(file(&node)).unwrap();
    let outcome = node.prolog(&Job::new(1));
    assert_eq!(outcome.code, 0);
    assert!(outcome.stderr.contains("gpuvet.prom"), "{outcome}");
}

#[test]
fn the_alerts_are_valid_and_fire_when_they_should() {
    run(&mut promtool(&["check", "rules", RULES])).success();
    run(&mut promtool(&[
        "test",
        "rules",
        "tests/metrics/alerts.yml",
    ]))
    .success();
}

#[test]
fn the_alerts_and_the_manual_name_exactly_what_is_exported() {
    let node = node();
    node.healthcheck().success();
    let names_in = |path: PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        let names = words.filter(|word| word.starts_with("gpuvet_"));
        std::collections::BTreeSet::from_iter(names.map(str::to_owned))
    };
    let exported = names_in(file(&node));
    assert!(names_in(RULES.into()).is_subset(&exported));
    assert_eq!(names_in("docs/reference/monitoring.md".into()), exported);
}
