//! `report` with no files, against a real slurmdbd and simulated GPUs.

use rig::{Cluster, until, until_some};
use serde_json::json;

use crate::desk::fields;

#[test]
fn with_no_files_the_report_comes_from_slurms_accounting() {
    let cluster = Cluster::builder()
        .accounting()
        .slurm_conf("AccountingStorageTRES=gres/gpu")
        .start();
    cluster.admit(&cluster.n2);
    let job = cluster.start(&["-w", "n1", "--gres=gpu:8"]);
    cluster.n1.xid(3, 79);
    cluster.finish(&job, 1);
    cluster.await_end(&job);
    until("accounting has the verdict", || {
        cluster.comment(&job).contains("hardware")
    });
    cluster.update(&cluster.n3, &["state=drain", "reason=fan swap"]);

    let report = until_some("accounting has the drain", || {
        let report = cluster.run(&["gpuvet", "report", "--json"]).answer();
        (report["downtime"]["drains"] != 0).then_some(report)
    });
    assert_eq!(report["gpus"], 24, "{report}");
    assert_eq!(
        fields(report.list("/xids"), &["code", "count", "jobs_blamed"]),
        json!([[79, 1, 1]])
    );
    assert_eq!(
        fields(&[report["jobs"].clone()], &["total", "lost_to_hardware"]),
        json!([[2, 1]])
    );
    assert_eq!(
        fields(&[report["downtime"].clone()], &["drains", "unrepaired"]),
        json!([[1, 1]])
    );
    assert_eq!(
        fields(
            report.list("/lemons/nodes"),
            &["name", "faults", "failed_jobs"]
        ),
        json!([["n1", 1, 1]])
    );
    assert_eq!(fields(report.list("/at_risk"), &["name"]), json!([["n1"]]));
    assert!(report["previous"].is_null(), "{report}");

    let plan = cluster
        .run(&["gpuvet", "spares", "--nodes", "2", "--json"])
        .answer();
    assert_eq!(
        fields(&[plan["measured"].clone()], &["nodes", "drains"]),
        json!([[3, 1]])
    );
    assert_eq!(
        plan["node_mtbf_hours"].as_f64().map(f64::round),
        Some(3.0 * 30.0 * 24.0)
    );
}
