//! Matching errors to jobs whose nodes are given as ranges.

use crate::desk::{Desk, JOB_HEADER, MARCH, job, logged, xid};

#[test]
fn a_wide_job_meets_the_errors_of_its_own_nodes_and_no_others() {
    let desk = Desk::new();
    let nodes = [
        "n7", "n8", "n10", "n1a", "n010", "n120", "n121", "r2n05", "r3n05", "x3-ib0",
    ];
    let line = |(code, node)| logged("14T10:00:00", node, &xid(1, code));
    desk.write_lines(
        "kern.log",
        &(201..).zip(nodes).map(line).collect::<Vec<_>>(),
    );
    let list = "N[8-120].example.org,r[1-2]n[01-16],x[1-4]-ib0";
    let wide = job(1, "ann", "TIMEOUT", "14T08:00:00", "14T12:00:00", list);
    desk.write_lines("jobs", &[JOB_HEADER, &wide]);
    let report = desk.ask(&format!("report --logs kern.log --jobs jobs {MARCH}"));
    let hit = nodes
        .iter()
        .zip(report.list("/xids"))
        .filter(|(_, xid)| xid["jobs_hit"] == 1);
    let hit: Vec<_> = hit.map(|(node, _)| *node).collect();
    assert_eq!(hit, ["n8", "n10", "n120", "r2n05", "x3-ib0"]);
}
