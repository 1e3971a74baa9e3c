//! A state that a later release has written, with values and fields that this one does not know.

use std::fs;

use rig::{Job, Node};
use serde_json::{Value, json};

use crate::{UNCONTAINED_ERROR, assert_turns_jobs_away, used_node};

fn saved(node: &Node) -> Value {
    serde_json::from_slice(&fs::read(node.state_dir().join("state.json")).unwrap()).unwrap()
}

/// A held node whose saved state has had `value` put at `place`.
fn rolled_back(place: &str, field: &str, value: &Value) -> Node {
    let node = used_node();
    node.xid(2, UNCONTAINED_ERROR);
    node.healthcheck().success();
    node.wrap_log(0);
    let mut document = saved(&node);
    document.pointer_mut(place).unwrap()[field] = value.clone();
    fs::write(node.state_dir().join("state.json"), document.to_string()).unwrap();
    node.later(60);
    node
}

#[test]
fn whatever_is_new_the_hold_stands_and_the_novelty_is_kept() {
    for (place, field, value) in [
        ("/state/holds/0/symptom", "signal", json!("novel")),
        ("/state/holds/0/drain", "remedy", json!("power-cycle")),
        ("/state/holds/0/symptom/logged/name", "kind", json!("novel")),
        ("/state/holds/0/symptom", "true_signal", json!("novel")),
        ("/state/gpus/1", "novel", json!({"a": [1]})),
        ("/state", "warned", json!([["novel", null]])),
        ("/state", "repair", json!({"method": "power-cycle"})),
        ("/state", "novel", json!(true)),
    ] {
        let node = rolled_back(place, field, &value);
        for _ in 0..2 {
            assert_turns_jobs_away(&node, "GPU2");
            assert_eq!(
                saved(&node).pointer(place).unwrap()[field],
                value,
                "{place}"
            );
        }
        node.run(&["clear"]).success();
        assert_eq!(saved(&node)["state"]["holds"], json!([]), "{place}");
        node.prolog(&Job::new(901)).success();
    }
}

#[test]
fn a_hold_that_cannot_be_read_outlasts_a_reboot() {
    let node = rolled_back("/state/holds/0/symptom", "signal", &json!("novel"));
    node.boot();
    assert_turns_jobs_away(&node, "held by a later gpuvet");
}
