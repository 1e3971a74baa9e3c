//! `gpuvet doctor`, `make install`, and the pages and completions that it installs.

mod cluster;
mod generated;
mod install;
mod node;
mod rollout;
mod slurm;

use rig::{Answer, Board, Node};
use serde_json::Value;

const DISK: &str = "/dev/sda1 / ext4 rw 0 0\n";

/// A node on which no test warns or fails, behind a stand-in for Slurm 24.11.
fn protected_node() -> Node {
    let node = Node::new(Board::H100);
    node.write("proc/self/mounts", DISK);
    node.write("proc/cmdline", "ro log_buf_len=4M\n");
    node.stub("sacctmgr", "echo test");
    node.stub("srun", "echo '  --gpuvet=MODE'");
    show_config(&node, &[]);
    node
}

/// Makes the stand-in show these lines in place of its own for the same keys.
fn show_config(node: &Node, changes: &[&str]) {
    let hook = |name| rig::built(name).display().to_string();
    let usual = [
        format!("Prolog = {}", hook("gpuvet-prolog")),
        format!("Epilog = {}", hook("gpuvet-epilog")),
        format!("HealthCheckProgram = {}", hook("gpuvet-healthcheck")),
        format!(
            "SLURM_CONF = {}",
            node.config().with_file_name("slurm.conf").display()
        ),
        "HealthCheckInterval = 300 sec".into(),
        "PrologFlags = Alloc,DeferBatch".into(),
        "AccountingStorageType = accounting_storage/slurmdbd".into(),
        "SLURM_VERSION = 24.11.5".into(),
    ];
    let key = |line: &str| line.split(' ').next().map(str::to_owned);
    let kept = usual.iter().map(String::as_str);
    let kept = kept.filter(|line| changes.iter().all(|change| key(change) != key(line)));
    let shown = kept
        .chain(changes.iter().copied())
        .collect::<Vec<_>>()
        .join("\n");

    rig::write_file(node.config().with_file_name("slurm.conf"), "");
    let record = "NodeName=n1\n   Gres=gpu:h100:8(S:0-1)\n   Partitions=main";
    node.stub(
        "scontrol",
        &format!("if [ \"$2\" = config ]; then echo '{shown}'; else echo '{record}'; fi"),
    );
}

#[track_caller]
fn result<'a>(answer: &'a Answer, test: &str) -> &'a Value {
    let found = answer
        .list("/tests")
        .iter()
        .find(|each| each["test"] == test);
    found.unwrap_or_else(|| panic!("no test {test}: {answer}"))
}

/// Asserts that `test` alone warns or fails, and returns its fixing line.
#[track_caller]
fn only_problem(node: &Node, test: &str, status: &str) -> String {
    let answer = node.ask(&["doctor"]);
    let problems: Vec<_> = (answer.list("/tests").iter())
        .filter(|each| !each["fix"].is_null())
        .collect();
    let [problem] = problems[..] else {
        panic!("not exactly one problem: {answer}");
    };
    assert_eq!(problem["test"], test, "{answer}");
    assert_eq!(problem["status"], status, "{answer}");
    assert_eq!(answer.code, i32::from(status == "fail"), "{answer}");
    problem["fix"]["line"].as_str().unwrap().into()
}

#[track_caller]
fn assert_no_problem(node: &Node) {
    let answer = node.ask(&["doctor"]);
    let is_clean = answer
        .list("/tests")
        .iter()
        .all(|test| test["fix"].is_null());
    assert!(is_clean && answer["verdict"] == "protected", "{answer}");
    assert_eq!(answer.code, 0);
}

/// Runs a fix as an administrator would.
#[track_caller]
fn shell(line: &str) {
    rig::run(std::process::Command::new("sh").args(["-c", line])).success();
}
