//! The cluster as an ordinary user sees it from a login node.

use rig::{Cluster, Outcome, until};
use serde_json::{Value, json};

use crate::*;

fn from_login(cluster: &Cluster, args: &[&str]) -> Outcome {
    cluster.run_as_user(&[&["gpuvet"], args].concat())
}

fn view(cluster: &Cluster) -> Value {
    for node in cluster.nodes() {
        cluster.healthcheck(node);
    }
    let answer = from_login(cluster, &["nodes", "--json"]).answer();
    let row = |node: &Value| {
        json!([
            node["name"],
            node["state"],
            node["rma"],
            node["recent_drains"]
        ])
    };
    answer.list("/nodes").iter().map(row).collect()
}

#[test]
fn a_user_sees_what_is_out_what_is_ailing_and_that_a_failure_was_the_programs() {
    let second_partition = "PartitionName=spare Nodes=n1 Hidden=YES";
    let cluster = Cluster::builder().accounting().start();
    let create = ["scontrol", "create"]
        .into_iter()
        .chain(second_partition.split(' '));
    cluster.out(&create.collect::<Vec<_>>());
    let job = occupy(&cluster, &cluster.n1, &[]);
    cluster.n1.xid(1, 31);
    end(&cluster, &job, 1);

    let sites = "\"Rack 7\" | it's\nticket [4711]";
    let comment = || cluster.out(&["sinfo", "-h", "-p", "main", "-n", "n1", "-O", "comment:"]);
    cluster.update(&cluster.n1, &[&format!("comment={sites}")]);
    let before = comment();
    cluster
        .n1
        .edit(|scenario| scenario.gpus[1].clock_reasons = 0x48);
    cluster.update(&cluster.n2, &["state=drain", "reason=fan swap"]);
    cluster.n2.xid(0, 79);
    cluster
        .n3
        .edit(|scenario| scenario.gpus[0].remaps().failed = true);
    let expected = json!([
        ["n3", "drained", true, 1],
        ["n2", "held", false, 0],
        ["n1", "warning", false, 0]
    ]);
    until("all is published", || view(&cluster) == expected);
    let spare = from_login(&cluster, &["nodes", "--partition=spare", "--hostlist"]);
    assert_eq!(spare.success(), "n1");
    let status = from_login(&cluster, &["status", "--node", "n2"]).success();
    assert_has(&status, "Xid 79 GPU0");
    assert_has(&status, "fan swap");

    let ask = || from_login(&cluster, &["job", &job, "--json"]).answer();
    until("accounting has the verdict", || {
        cluster.healthcheck(&cluster.n1);
        ask()["cause"] == "application"
    });
    assert_eq!(ask()["root"]["code"], 31);
    let bad_nodes = from_login(&cluster, &["job", &job, "--bad-nodes"]);
    assert_eq!(bad_nodes.success(), "");

    cluster.configure("cluster.publish = 'extra'");
    assert_eq!(view(&cluster), expected);
    assert_eq!(comment(), before);
    cluster.n1.heal();
    assert_eq!(view(&cluster).as_array().unwrap().len(), 2);
}

#[test]
fn a_user_from_whom_slurm_hides_the_nodes_is_told_so() {
    if !Cluster::can_switch_users() {
        return eprintln!("NOT TESTED: PrivateData, which needs a second user");
    }
    let cluster = Cluster::builder().slurm_conf("PrivateData=nodes").start();
    let outcome = from_login(&cluster, &["nodes"]);
    assert_eq!((outcome.code, &*outcome.stdout), (2, ""), "{outcome}");
    assert_has(&outcome.stderr, "Slurm hides its nodes from you");
    assert_has(&cluster.out(&["gpuvet", "nodes"]), "among 3 nodes");
}
