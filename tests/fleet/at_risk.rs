//! The nodes that are likeliest to fail next.

use serde_json::json;

use crate::desk::{DRAIN_HEADER, Desk, MARCH, assert_mentions, fields, logged, xid};

#[test]
fn a_recent_fault_outweighs_old_ones_and_each_counts_once() {
    let desk = Desk::new();
    desk.write_lines(
        "drains",
        &[
            DRAIN_HEADER,
            "old|2024-12-10|2024-12-11|GPU",
            "old|2025-01-07|2025-01-08|GPU",
            "old|2025-02-04|2025-02-05|GPU",
            "new|2025-03-04T00:00:00|2025-03-04T06:00:00|Xid 79",
            "new|2025-03-04T06:00:00|2025-03-05T00:00:00|Xid 79, under another reason",
            "future|2025-04-02|Unknown|GPU",
            "fan|2025-03-30|Unknown|fan swap",
        ],
    );
    desk.write_lines(
        "kern.log",
        &[
            logged("04T00:00:00", "new", &xid(1, 79)),
            logged("30T00:00:00", "bug", &xid(1, 31)),
        ],
    );
    let command = format!("report --logs kern.log --drains drains {MARCH}");
    let report = desk.ask(&command);
    assert_eq!(
        fields(report.list("/at_risk"), &["name", "score", "faults"]),
        json!([["new", 0.5, 1], ["old", 0.4375, 3]])
    );
    assert_mentions(&desk.run(&command).stdout, &["Nodes at risk", "0.44"]);
}
