//! An upgrade from the previous release's package and a rollback to it, under running jobs and holds,
//! with no daemon restarted. Slurm is real and the GPUs are simulated. `make test-upgrade` runs this.

mod holds;
mod package;

use std::env;

use holds::HeldNode;
use package::{Package, remove_new_settings};
use rig::{Cluster, JobId, Node, until};

const GPUVET: &str = "/usr/bin/gpuvet";
const VERDICT: &str = "hardware fault";

fn main() {
    let packages = env::args_os().skip(1).map(|path| Package(path.into()));
    let Ok([old, new]) = <[Package; 2]>::try_from(packages.collect::<Vec<_>>()) else {
        panic!("usage: upgrade OLD NEW");
    };
    assert!(
        env::var_os("SCRATCH_LAYERS").is_some(),
        "this installs packages: run it through `make test-upgrade`"
    );

    // Under the old release, n1 has two jobs. A GPU of one of them fails.
    let old_version = old.install();
    let cluster = Cluster::of_the_installed_package();
    let (n1, n2, n3) = (&cluster.n1, &cluster.n2, &cluster.n3);
    let (first, longest) = (start_job(&cluster, n1), start_job(&cluster, n1));
    n1.xid(0, 95);
    assert_held(&cluster, n1, "Xid 95");
    let mut held_nodes = vec![HeldNode::of_an_old_kind()];

    assert_ne!(new.install(), old_version);
    assert_held(&cluster, n1, "Xid 95");
    held_nodes[0].assert_turns_jobs_away(2);
    assert_has(&finish_with_verdict(&cluster, &first, "xid 95"), VERDICT);

    // The health check has started a watcher for the job that the old prolog let in.
    until("n1 is watched", || n1.watcher().is_some());
    n1.xid(5, 79);
    until("the running job has its verdict", || {
        let shown = cluster.out(&["scontrol", "show", "job", &longest]);
        shown.contains("gpuvet: hardware on n1") && shown.contains("Xid 79 GPU5")
    });
    let latest = start_job(&cluster, n2);
    until("n2 is watched", || n2.watcher().is_some());
    held_nodes.extend(HeldNode::of_each_new_kind());
    publish_a_warning(&cluster, n3);

    // The rollback, as the release notes have it.
    withdraw_the_notices(&cluster);
    until("both are still watched", || {
        n1.watcher().is_some() && n2.watcher().is_some()
    });
    assert_eq!(old.install(), old_version);

    // Both jobs still run, so the watchers have no other reason to go.
    until("no watcher is left", || {
        cluster.run(&["pgrep", "-f", "--", "--internal-watch"]).code == 1
    });
    assert!(n1.watcher().is_none() && n2.watcher().is_none());
    remove_new_settings(n1);
    cluster.install_config();
    assert_held(&cluster, n1, "Xid 79");
    for node in &held_nodes {
        node.remove_new_settings();
        node.assert_turns_jobs_away(3);
        node.assert_turns_jobs_away(4);
        node.assert_can_be_cleared(5);
    }
    assert_has(
        &finish_with_verdict(&cluster, &longest, "xid 79"),
        "Xid 79 GPU5",
    );
    // This job's steps have the new plugin, whose helper is gone. The epilog still judges it.
    n2.xid(1, 79);
    finish_with_verdict(&cluster, &latest, "xid 79");
    assert_held(&cluster, n1, "Xid 79");
    assert_held(&cluster, n2, "Xid 79");
    cluster.admit(n3);
    println!("== the upgrade and the rollback passed");
}

/// Each takes the first four GPUs that are free.
fn start_job(cluster: &Cluster, node: &Node) -> JobId {
    cluster.start_script("srun sh wait.sh", &["-w", node.name(), "--gres=gpu:4"])
}

/// Makes the job fail, and returns its output.
#[track_caller]
fn finish_with_verdict(cluster: &Cluster, job: &JobId, fault: &str) -> String {
    assert_eq!(cluster.job_state(job), "RUNNING");
    cluster.finish(job, 1);
    assert_eq!(cluster.await_end(job), "FAILED");
    until("accounting has the verdict", || {
        let comment = cluster.comment(job);
        comment.contains("gpuvet: hardware") && comment.contains(fault)
    });
    let answer = cluster.run(&[GPUVET, "job", job, "--json"]).answer();
    assert_eq!(answer["cause"], "hardware", "{answer}");
    let output = cluster.output(job);
    println!("{output}{}", cluster.comment(job));
    output
}

#[track_caller]
fn assert_held(cluster: &Cluster, node: &Node, fault: &str) {
    healthcheck(cluster, node);
    let status = [GPUVET, "status", "--json", "--node", node.name()];
    let status = cluster.run(&status).answer();
    assert_eq!(status["held"], true, "{status}");
    assert_has(&status["holds"].to_string(), fault);
    assert_eq!(status["slurm"]["standing"], "our-drain", "{status}");
    assert!(cluster.drained(node));
}

fn publish_a_warning(cluster: &Cluster, node: &Node) {
    cluster.update(node, &["comment=rack 7"]);
    healthcheck(cluster, node);
    node.edit(|scenario| scenario.gpus[0].temperature = 91);
    healthcheck(cluster, node);
    assert_has(&node_comment(cluster, node), "rack 7; gpuvet:");
}

fn withdraw_the_notices(cluster: &Cluster) {
    cluster.configure("cluster.publish = 'off'");
    cluster.install_config();
    for node in cluster.nodes() {
        healthcheck(cluster, node);
        assert!(!node_comment(cluster, node).contains("gpuvet"));
    }
    assert_eq!(node_comment(cluster, &cluster.n3), "rack 7");
}

fn node_comment(cluster: &Cluster, node: &Node) -> String {
    cluster.out(&["sinfo", "-hN", "-n", node.name(), "-O", "Comment:400"])
}

#[track_caller]
fn healthcheck(cluster: &Cluster, node: &Node) {
    let name = format!("SLURMD_NODENAME={}", node.name());
    cluster.out(&["env", "-i", &name, "/usr/sbin/gpuvet-healthcheck"]);
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
