//! Comments outlive a release in Slurm, and a login node may be upgraded before the nodes that write them.

use rig::{Board, Node, write_file};
use serde_json::Value;

use crate::{assert_keeps, documents, fixtures};

fn stored(kind: &str) -> Vec<Value> {
    let files = fixtures().map(|fixture| fixture.join("comments.json"));
    let comments: Vec<Value> = (files.filter(|file| file.exists()))
        .flat_map(|file| documents(file)[0][kind].as_array().unwrap().clone())
        .collect();
    assert!(!comments.is_empty());
    comments
}

fn login_where(command: &str, prints: &str) -> Node {
    let login = Node::new(Board::NoGpu);
    let file = login.dir().join(command);
    write_file(&file, prints);
    login.stub(command, &format!("cat {file:?}"));
    login
}

#[test]
fn a_jobs_comment_gives_the_same_verdict_in_either_case() {
    for job in stored("jobs") {
        let [comment, node] = ["comment", "node"].map(|field| job[field].as_str().unwrap());
        for comment in [comment, &comment.to_lowercase()] {
            let row = format!("7|7|test|FAILED|10|4000000000|{node}||{comment}|\n");
            let answer = login_where("sacct", &row).ask(&["job", "7"]);
            assert_keeps(&answer, &job["answer"], comment);
        }
    }
}

#[test]
fn a_nodes_notice_gives_the_same_row() {
    for node in stored("nodes") {
        let comment = node["comment"].as_str().unwrap();
        let (state, reason) = match node["drained_for"].as_str() {
            Some(reason) => ("idle+drain", reason),
            None => ("idle", ""),
        };
        let row = ["g1", "gpu", state, "60", reason, comment, "(null)"].join("\x1f");
        let answer = login_where("sinfo", &(row + "\x1f\x1e\n")).ask(&["nodes"]);
        assert_keeps(&answer["nodes"][0], &node["answer"], comment);
    }
}
