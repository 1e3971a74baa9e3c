//! Gives a simulated node an eventful life, and saves its files for `tests/compatibility`.

use std::path::PathBuf;
use std::{env, fs};

use rig::{Board, Job, Node, write_file};
use serde_json::{Value, json};

fn main() {
    let dir = PathBuf::from(env::args_os().nth(1).expect("usage: fixture DIR"));
    let node = Node::new(Board::H100);
    live_through_faults(&node);

    // The snapshot has news of its own, besides what the state holds.
    node.links_down(6, [4]);
    node.xid(6, 74);
    let snapshot = dir.join("snapshot.json");
    write_file(&snapshot, format!("{}\n", node.ask(&["snapshot"]).json));
    let from = snapshot.to_str().expect("the path is UTF-8");
    let ask = |command| without_prose(node.ask(&[command, "--from", from]).json);
    let answers = json!({
        "check": ask("check"),
        "links": ask("links"),
        "topo": ask("topo"),
        "fabric": ask("fabric"),
    });
    write_file(dir.join("answers.json"), format!("{answers}\n"));

    for name in ["state.json", "history.jsonl", "runs.jsonl"] {
        let contents = fs::read(node.state_dir().join(name)).expect("the node has that file");
        write_file(dir.join("state").join(name), contents);
    }
}

fn live_through_faults(node: &Node) {
    node.run_job(&Job::new(1), || ());
    node.run_job(&Job::new(2).exit(1), || node.xid(0, 31));
    node.run_job(&Job::new(3).exit(1), || node.xid(0, 109));
    node.run_job(&Job::new(4), || {
        node.edit(|scenario| scenario.gpus[2].remaps().pending = true);
    });
    node.heal();
    node.later(60);

    node.prolog(&Job::new(6).gpus("4,5")).success();
    node.run_job(&Job::new(5).exit(1), || node.xid(1, 95));
    node.prolog(&Job::new(7).gpus("6,7"));
    node.run(&["pause", "--for", "2h"]).success();
    node.run(&["pause", "--end"]).success();
}

/// Sentences may change between releases, and so may the list of what could not be checked.
fn without_prose(mut answer: Value) -> Value {
    const PROSE: [&str; 3] = ["message", "reason", "not_checked"];
    match &mut answer {
        Value::Object(fields) => {
            fields.retain(|name, _| !PROSE.contains(&name.as_str()));
            fields
                .values_mut()
                .for_each(|v| *v = without_prose(v.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|v| *v = without_prose(v.take())),
        _ => {}
    }
    answer
}
