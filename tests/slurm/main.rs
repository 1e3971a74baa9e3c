//! gpuvet under a real Slurm, with simulated GPUs. Each test has a cluster of its own.
//!
//! They run on this machine's Slurm, or on the one in `SLURM_ROOT`. They mostly wait, so more
//! threads than cores is quicker: `cargo test --workspace --test slurm -- --test-threads=8`.

mod accounting;
mod attribution;
mod cluster_view;
mod gate;
mod gpu_test;
mod healthcheck;
mod outages;
mod plugin;
mod readiness;
mod recipes;
mod repair;
mod requeue;
mod rescue;
mod retry;

use rig::{Cluster, JobId, Node, until, until_some};

const WHOLE_NODE: &str = "--gres=gpu:8";
/// The plugin says this once for each fault that hits a job, and at no other time.
const VERDICT: &str = "hardware fault";

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// Starts a job that holds all of a node's GPUs.
#[track_caller]
fn occupy(cluster: &Cluster, node: &Node, options: &[&str]) -> JobId {
    cluster.start(&[&["-w", node.name(), WHOLE_NODE], options].concat())
}

/// Has a job exit with `status`, and returns its output once its epilogs are over.
#[track_caller]
fn end(cluster: &Cluster, job: &JobId, status: u8) -> String {
    cluster.finish(job, status);
    cluster.await_end(job);
    cluster.output(job)
}

/// Which of n1, n2 and n3 are drained.
fn drained(cluster: &Cluster) -> [bool; 3] {
    cluster.nodes().map(|node| cluster.drained(node))
}

/// Runs the health check until it has put the node back into service.
#[track_caller]
fn await_resume(cluster: &Cluster, node: &Node) {
    until(&format!("{} is resumed", node.name()), || {
        cluster.healthcheck(node);
        !cluster.drained(node)
    });
}

/// Waits until accounting has `part`, given in lower case, in a job's comment.
#[track_caller]
fn await_comment(cluster: &Cluster, job: &JobId, part: &str) -> String {
    until_some(&format!("job {job}'s comment has {part:?}"), || {
        Some(cluster.comment(job)).filter(|comment| comment.contains(part))
    })
}

/// Waits for a requeued heterogeneous job. Only the backfill scheduler starts those, and on a quiet
/// cluster it sleeps until something changes.
#[track_caller]
fn await_backfill(cluster: &Cluster, has_started: impl Fn() -> bool) {
    until("the job has started again", || {
        cluster.out(&["scontrol", "update", "partition=main", "state=up"]);
        has_started()
    });
}

/// The index of the GPU behind `/dev/nvidia<minor>`.
fn gpu_with_minor(node: &Node, minor: u32) -> usize {
    let gpus = node.scenario().gpus;
    gpus.iter().position(|gpu| gpu.minor == minor).unwrap()
}
