//! Files that released versions wrote, for simulated GPUs. Every later release must open them whole.
//!
//! Never edit a fixture. For a release that saves anything new, add one:
//! `cargo run -p rig --example fixture -- DIR`.

mod comments;

use std::fs;
use std::path::{Path, PathBuf};

use rig::{Board, Call, Job, Node, code, gpuvet, run};
use serde_json::Value;

/// The first is from 0.1.0. The second has the same format, with the fields that 0.2.0 added.
const FORMATS: [&str; 2] = ["format-1", "release-0.2.0"];

fn fixtures() -> impl Iterator<Item = PathBuf> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compatibility");
    FORMATS.into_iter().map(move |format| here.join(format))
}

fn documents(file: PathBuf) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    let documents = serde_json::Deserializer::from_str(&text).into_iter();
    documents.map(Result::unwrap).collect()
}

/// The node that wrote the fixture, later in the same boot.
fn node_with(fixture: &Path) -> Node {
    let node = Node::new(Board::H100);
    node.later(86_400);
    fs::create_dir(node.state_dir()).unwrap();
    for file in fs::read_dir(fixture.join("state")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), node.state_dir().join(file.file_name())).unwrap();
    }
    node
}

/// Later releases may add fields, but every value that was stored must still be there.
#[track_caller]
fn assert_keeps(now: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_keeps(&now[name], value, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (place, item) in items.iter().enumerate() {
                assert_keeps(&now[place], item, &format!("{path}[{place}]"));
            }
        }
        _ => assert_eq!(now, stored, "{path}"),
    }
}

#[test]
fn the_state_opens_whole() {
    for fixture in fixtures() {
        let stored = &documents(fixture.join("state/state.json"))[0];
        let node = node_with(&fixture);
        // A probe that answered would show that the stored leftover processes are gone.
        node.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
        let snapshot = node.ask(&["snapshot"]);
        assert_keeps(&snapshot["state"], &stored["state"], "state");
    }
}

#[test]
fn a_stored_hold_still_turns_jobs_away_until_it_is_cleared() {
    for fixture in fixtures() {
        let node = node_with(&fixture);
        let prolog = node.prolog(&Job::new(100));
        assert_eq!(prolog.code, 1, "{prolog}");
        let status = node.ask(&["status"]);
        assert!(status["holds"].to_string().contains("Xid 95"), "{status}");
        let stored = &documents(fixture.join("state/state.json"))[0];
        // The gravest hold gives the reason.
        let holds = stored["state"]["holds"].as_array().unwrap();
        let is_the_reason = |hold: &Value| {
            let summary = hold["symptom"]["summary"].as_str().unwrap();
            prolog.stderr.contains(summary)
        };
        assert!(holds.iter().any(is_the_reason), "{prolog}");

        node.run(&["clear"]).success();
        assert_eq!(node.prolog(&Job::new(101)).code, 0);
    }
}

#[test]
fn the_history_opens_whole() {
    for fixture in fixtures() {
        let mut stored = documents(fixture.join("state/runs.jsonl"));
        stored.extend(documents(fixture.join("state/history.jsonl")));
        stored.sort_by_key(|entry| {
            let time = entry["time"].as_str().unwrap();
            time.parse::<jiff::Timestamp>().unwrap()
        });

        let node = node_with(&fixture);
        let history = node.ask(&["history", "--jobs"]);
        assert_keeps(&history["entries"], &stored.into(), "entries");
        for (job, cause) in [("1", "none"), ("2", "application"), ("5", "hardware")] {
            assert_eq!(node.ask(&["job", job])["cause"], cause);
        }
    }
}

#[test]
fn the_snapshot_gives_the_same_answers() {
    for fixture in fixtures() {
        let ask = |command| {
            let mut command = gpuvet(&[command, "--json", "--from"]);
            run(command.arg(fixture.join("snapshot.json"))).answer()
        };
        let stored = &documents(fixture.join("answers.json"))[0];
        for command in ["check", "links", "topo", "fabric"] {
            assert_keeps(&ask(command), &stored[command], command);
        }
    }
}
