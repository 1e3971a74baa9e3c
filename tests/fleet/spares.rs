//! `gpuvet spares`, with rates that are given and rates from a table of drains.

use serde_json::json;

use crate::desk::{DRAIN_HEADER, Desk, assert_mentions, fields};

/// Ten nodes for 240 hours.
const FLEET: &str =
    "--drains drains --gpus 80 --gpus-per-node 8 --since 2025-03-01 --until 2025-03-11";

fn desk_with_drains() -> Desk {
    let desk = Desk::new();
    desk.write_lines(
        "drains",
        &[
            DRAIN_HEADER,
            "n1|2025-03-02T00:00:00|2025-03-02T02:00:00|gpuvet: Xid 79",
            "n1|2025-03-02T02:00:00|2025-03-02T06:00:00|gpuvet: Xid 79, under another reason",
            "n2|2025-03-10T00:00:00|Unknown|bad GPU",
            "n3|2025-03-03T00:00:00|2025-03-09T00:00:00|fan swap",
        ],
    );
    desk
}

#[test]
fn faster_repair_needs_fewer_spares_and_changes_no_interruption() {
    let command = "spares --nodes 152 --node-mtbf 312h --repair 2.2h";
    let plan = Desk::new().ask(command);
    assert_eq!(plan["spares"], 5);
    assert_eq!(
        fields(plan.list("/faster_repairs"), &["spares"]),
        json!([[4], [2], [1]])
    );
    assert_eq!(plan["hours_between_interruptions"], 312.0 / 152.0);
    assert_mentions(
        &Desk::new().run(command).stdout,
        &[
            "needs 5 spares",
            "for 99.9% of",
            "up for 99.3% of",
            "every 2.1 h",
            "independently",
        ],
    );
}

#[test]
fn rates_that_are_not_given_come_from_the_drains() {
    let desk = desk_with_drains();
    for (given, expected) in [
        ("", [1185.0, 15.0]),
        ("--repair 30m", [1185.0, 0.5]),
        ("--node-mtbf 10d", [240.0, 15.0]),
    ] {
        let plan = desk.ask(&format!("spares --nodes 8 {FLEET} {given}"));
        assert_eq!(
            json!([plan["node_mtbf_hours"], plan["repair_hours"]]),
            json!(expected)
        );
        assert_eq!(plan["measured"]["drains"], 2);
    }
}

#[test]
fn a_share_may_be_written_in_three_ways() {
    for share in ["75%", "75", "0.75"] {
        let command = format!("spares --nodes 1 --node-mtbf 3h --repair 2h --availability {share}");
        let plan = Desk::new().ask(&command);
        assert_eq!(
            (&plan["availability"], &plan["spares"]),
            (&json!(0.75), &json!(1))
        );
    }
}

#[test]
fn a_question_with_no_answer_is_refused_with_the_way_out() {
    let desk = desk_with_drains();
    for (arguments, advice) in [
        ("--nodes 0 --node-mtbf 1h --repair 1h", "--nodes"),
        ("--nodes 1 --node-mtbf 0s --repair 1h", "longer than 0"),
        (
            "--nodes 1 --node-mtbf 1h --repair 1h --availability 100%",
            "99.9%",
        ),
        (
            "--nodes 1 --node-mtbf 1h --repair 1h --availability nan",
            "99.9%",
        ),
        (
            "--nodes 9000 --node-mtbf 1s --repair 9d",
            "a million spares",
        ),
        ("--nodes 1 --drains drains", "--gpus-per-node"),
        (
            "--nodes 1 --drains drains --since 2024-01-01 --until 2024-02-01",
            "no node was drained",
        ),
    ] {
        desk.assert_refuses(&format!("spares {arguments}"), &[advice]);
    }
}
