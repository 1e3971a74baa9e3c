//! Ways to set a node up, and to read its verdicts as short lines that compare well.

use std::os::unix::net::UnixDatagram;

use rig::sim::{Gpu, Peer};
use rig::{Answer, Board, Job, LinkState, Node};
use serde_json::Value;

/// A node that gpuvet has already seen in good health.
pub fn familiar(board: Board) -> Node {
    let node = Node::new(board);
    node.healthcheck().success();
    node.later(600);
    node
}

/// A node at its first look, with this done to one of its GPUs.
pub fn with_gpu(board: Board, gpu: usize, change: impl FnOnce(&mut Gpu)) -> Node {
    let node = Node::new(board);
    node.edit(|scenario| change(&mut scenario.gpus[gpu]));
    node
}

/// A machine built from `board`, in which every GPU is like this and there are only `gpus` of them.
pub fn variant(board: Board, gpus: usize, change: impl FnMut(&mut Gpu)) -> Node {
    let mut scenario = board.scenario("n1");
    scenario.gpus.truncate(gpus);
    scenario.gpus.iter_mut().for_each(change);
    Node::named("n1", scenario)
}

pub fn all_links_down(gpu: &mut Gpu) {
    for link in &mut gpu.links {
        link.state = LinkState::Down;
    }
}

/// Takes down the far ends of the links that run straight to this GPU.
pub fn cut_links_to(node: &Node, gpu: usize) {
    node.edit(|scenario| {
        let peer = Some(Peer::Gpu(scenario.gpus[gpu].pci));
        let links = scenario.gpus.iter_mut().flat_map(|gpu| &mut gpu.links);
        for link in links.filter(|link| link.peer == peer) {
            link.state = LinkState::Down;
        }
    });
}

/// The text of an Xid from 144 to 150, after its unit and its severity.
pub fn nvlink_5(opening: &str) -> String {
    format!("{opening} XC0 i0 Link 06 (0x0044c5c6 0x00000000 0x00000000 0x00000000)")
}

pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
}

/// "GPU3", or "node" where no GPU is named.
pub fn subject(gpu: &Value) -> String {
    match (gpu["index"].as_u64(), gpu["pci"].as_str()) {
        (Some(index), _) => format!("GPU{index}"),
        (None, Some(pci)) => pci.to_owned(),
        (None, None) => "node".to_owned(),
    }
}

/// Asserts all that `gpuvet check` finds, each as `GPU2 nvlink: reset` or `node xid: warning`.
#[track_caller]
pub fn assert_finds(node: &Node, expected: &[&str]) -> Answer {
    let answer = node.ask(&["check"]);
    let line = |finding: &Value| {
        let gravity = finding["remedy"].as_str();
        let gravity = gravity.unwrap_or(text(&finding["severity"]));
        let (subject, check) = (subject(&finding["gpu"]), text(&finding["check"]));
        format!("{subject} {check}: {gravity}")
    };
    let found: Vec<String> = answer.list("/findings").iter().map(line).collect();
    assert_eq!(found, expected, "{answer}");

    let verdict = match expected {
        [] => ("healthy", 0),
        _ if expected.iter().all(|line| line.ends_with("warning")) => ("warning", 0),
        _ => ("drain", 1),
    };
    assert_eq!((answer.text("/verdict"), answer.code), verdict, "{answer}");
    answer
}

/// [`assert_finds`], where each of the first `gpus` GPUs has the same finding.
#[track_caller]
pub fn assert_finds_on_all(node: &Node, gpus: usize, finding: &str) -> Answer {
    let lines: Vec<String> = (0..gpus).map(|gpu| format!("GPU{gpu} {finding}")).collect();
    assert_finds(node, &lines.iter().map(String::as_str).collect::<Vec<_>>())
}

#[track_caller]
pub fn assert_healthy(node: &Node) -> Answer {
    assert_finds(node, &[])
}

/// Whether `gpuvet check` admits that it could not read this signal from this GPU.
pub fn is_unchecked(answer: &Answer, signal: &str, gpu: &str) -> bool {
    mentions(answer.list("/not_checked"), signal, gpu)
}

pub fn mentions(lines: &[Value], signal: &str, gpu: &str) -> bool {
    lines
        .iter()
        .any(|line| line["signal"] == signal && subject(&line["gpu"]) == gpu)
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

/// What `gpuvet job` says of a job's latest run: `none`, or `hardware: xid 48 on GPU2`.
#[track_caller]
pub fn verdict(node: &Node, job: u32) -> String {
    let answer = node.ask(&["job", &job.to_string()]);
    let (cause, root) = (answer.text("/cause"), &answer["root"]);
    if root.is_null() {
        return cause.to_owned();
    }
    let code = root["code"].as_u64().map(|code| format!(" {code}"));
    let (kind, subject) = (text(&root["kind"]), subject(&root["gpu"]));
    format!("{cause}: {kind}{} on {subject}", code.unwrap_or_default())
}

/// Starts a job on these positions of the GRES list.
#[track_caller]
pub fn start(node: &Node, id: u32, gpus: &str) -> Job {
    let job = Job::new(id).gpus(gpus);
    node.prolog(&job).success();
    node.later(60);
    job
}

pub fn next_message(syslog: &UnixDatagram) -> String {
    let mut buffer = [0; 8192];
    let length = syslog.recv(&mut buffer).unwrap();
    String::from_utf8_lossy(&buffer[..length]).into_owned()
}
