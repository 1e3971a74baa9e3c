//! The list for the vendor, and the nodes that would have drained.

use std::fs;

use serde_json::json;

use crate::desk::{DRAIN_HEADER, Desk, MARCH, assert_mentions, fields, logged, xid};

#[test]
fn only_grounds_for_replacement_are_listed_and_each_gpu_once() {
    let desk = Desk::new();
    let pending = xid(1, 64).replace("details", "a row that is already pending remapping");
    desk.write_lines(
        "kern.log",
        &[
            logged("10T10:00:00", "n1", &xid(1, 48)),
            logged("10T10:00:00", "n1", &xid(1, 64)),
            logged("11T10:00:00", "n2", &pending),
            logged("12T10:00:00", "n3", &xid(1, 79)),
        ],
    );
    desk.write_lines(
        "drains",
        &[
            DRAIN_HEADER,
            "n1|2025-03-10T10:01:00|Unknown|gpuvet: remap GPU0 failed (0000:01:00), needs service",
            "n3|2025-03-02|2025-03-03|gpuvet: Xid 119 GPU0 firmware timeout (0000:01:00), needs reset",
            "n3|2025-03-03|2025-03-04|gpuvet: Xid 119 GPU0 firmware timeout (0000:01:00), needs service, then gpuvet clear",
            "n4|2025-02-20|Unknown|gpuvet: ECC GPU1 SRAM error threshold exceeded (0000:02:00), needs service",
            "n5|2025-02-20|2025-02-21|gpuvet: remap GPU0 failed (0000:01:00), needs service",
        ],
    );
    let report = desk.ask(&format!("report --logs kern.log --drains drains {MARCH}"));
    assert_eq!(
        fields(report.list("/vendor"), &["node", "reason"]),
        json!([
            ["n4", "ECC GPU1 SRAM error threshold exceeded (0000:02:00)"],
            ["n1", "Xid 64 row remap failed"],
        ])
    );
}

#[test]
fn a_node_that_was_not_ready_was_down_but_had_no_fault() {
    let desk = Desk::new();
    desk.write_lines(
        "drains",
        &[
            DRAIN_HEADER,
            "n1|2025-03-02|2025-03-03|gpuvet: site ib: down, needs service, inferred",
            "n2|2025-03-02|2025-03-03|gpuvet: setting driver is 570.1, not 580, needs service, inferred",
            "n3|2025-03-02|2025-03-03|gpuvet: busy GPU0 has a leftover process (0000:01:00), needs service, inferred",
            "n3|2025-03-03|2025-03-04|gpuvet: Xid 79 GPU0 fell off the bus (0000:01:00), needs reboot",
        ],
    );
    let report = desk.ask(&format!("report --drains drains {MARCH}"));
    assert_eq!(report["downtime"]["drains"], 3);
    assert_eq!(report["faults"], 1);
    assert_eq!(
        fields(report.list("/at_risk"), &["name", "faults"]),
        json!([["n3", 1]])
    );
}

#[test]
fn the_page_names_every_node_that_would_have_drained_and_why() {
    let desk = Desk::new();
    let line = |node| logged("14T10:00:00", &format!("n{node:02}"), &xid(1, 79));
    let mut lines: Vec<_> = (1..=30).map(line).collect();
    lines.push(logged("15T10:00:00", "n30", &xid(2, 64)));
    lines.push(logged("15T10:00:00", "n31", &xid(2, 31)));
    desk.write_lines("kern.log", &lines);
    let report = desk.ask(&format!("report --logs kern.log {MARCH} --html page.html"));
    assert_eq!(report.list("/would_drain/nodes").len(), 30);

    let page = fs::read_to_string(desk.path("page.html")).unwrap();
    assert_eq!(
        page.matches("Xid 79 fell off the bus, needs reboot")
            .count(),
        30
    );
    assert_mentions(
        &page,
        &[
            "For the vendor",
            "needs reboot; Xid 64 row remap failed, needs service",
        ],
    );
}
