//! A fault is laid at the door of the job that held the GPU, and of no other.

use rig::Cluster;

use crate::*;

#[test]
fn a_programs_own_error_is_explained_and_drains_nothing() {
    let cluster = Cluster::builder().start();
    let job = occupy(&cluster, &cluster.n1, &["--gpuvet-requeue"]);
    cluster.n1.xid(0, 31);

    let output = end(&cluster, &job, 1);
    assert_has(&output, "Xid 31");
    assert_lacks(&output, VERDICT);
    assert_eq!(cluster.job_state(&job), "FAILED");
    cluster.admit(&cluster.n1);
}

#[test]
fn on_a_shared_node_gpus_are_counted_as_gres_conf_lists_them() {
    let cluster = Cluster::builder()
        .gres_conf("Name=gpu File={dir}/dev/nvidia[4-7]")
        .gres_conf("Name=gpu File={dir}/dev/nvidia[0-3]")
        .start();
    let node = &cluster.n1;
    let [first, second] = [(); 2].map(|()| cluster.start(&["-w", "n1", "--gres=gpu:4"]));
    let without_gpus = cluster.start(&["-w", "n1"]);
    node.xid(gpu_with_minor(node, 5), 95);

    for bystander in [&second, &without_gpus] {
        assert_eq!(end(&cluster, bystander, 1), "");
        assert_eq!(node.ask(&["job", bystander])["cause"], "none");
    }
    let output = end(&cluster, &first, 0);
    assert_has(&output, VERDICT);
    assert_has(&output, "results are suspect");
}

#[test]
fn jobs_that_share_a_gpu_as_shards_are_all_told() {
    let nodes = "NodeName=n[1-3] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17003] \
                 CPUs=16 Gres=gpu:1,shard:2";
    let cluster = Cluster::builder()
        .slurm_conf("GresTypes=gpu,shard")
        .slurm_conf(nodes)
        .gres_conf("Name=gpu File={dir}/dev/nvidia6")
        .gres_conf("Name=shard Count=2")
        .start();
    let jobs = [(); 2].map(|()| cluster.start(&["-w", "n1", "--gres=shard:1"]));
    cluster.n1.xid(gpu_with_minor(&cluster.n1, 6), 79);

    for job in &jobs {
        assert_has(&end(&cluster, job, 1), VERDICT);
    }
}

#[test]
fn where_slurm_does_not_hand_out_gpus_a_job_has_them_all() {
    let nodes = "NodeName=n[1-3] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17003]";
    let cluster = Cluster::builder()
        .slurm_conf("GresTypes=nic")
        .slurm_conf(nodes)
        .gres_conf("# none")
        .start();
    let job = cluster.start(&["-w", "n1"]);
    cluster.n1.xid(7, 79);
    assert_has(&end(&cluster, &job, 1), VERDICT);
}

#[test]
fn a_cancelled_job_is_still_told_and_stays_cancelled() {
    let cluster = Cluster::builder().start();
    let options = ["-w", "n1", WHOLE_NODE, "--gpuvet-requeue"];
    let job = cluster.start_script("srun sh wait.sh", &options);
    cluster.n1.xid(1, 119);
    cluster.out(&["scancel", &job]);

    assert_eq!(cluster.await_end(&job), "CANCELLED");
    assert_eq!(cluster.n1.ask(&["job", &job])["cause"], "hardware");
    assert_has(&cluster.output(&job), VERDICT);
    assert_has(&cluster.reason(&cluster.n1), "Xid 119 GPU1");
}

/// The controller looks at time limits twice a minute, so this test is the slowest.
#[test]
fn a_job_that_hangs_until_its_time_limit_is_told_and_requeued_if_it_asked() {
    let cluster = Cluster::builder().start();
    let plain = occupy(&cluster, &cluster.n1, &["--time=1"]);
    let asking = cluster.start(&["--time=1", WHOLE_NODE, "--gpuvet-requeue"]);
    let first_node = cluster.runs(&asking).remove(0);
    for (job, node) in [(&plain, "n1"), (&asking, &first_node)] {
        cluster.node(node).xid(1, 119);
        cluster.out(&["scontrol", "update", "job", job, "EndTime=now+10"]);
    }

    assert_eq!(cluster.await_end(&plain), "TIMEOUT");
    assert_has(&cluster.output(&plain), VERDICT);
    assert_ne!(cluster.await_runs(&asking, 2)[1], first_node);
}

#[test]
fn a_link_that_dies_with_no_xid_is_found_by_the_epilog() {
    let cluster = Cluster::builder().start();
    let job = occupy(&cluster, &cluster.n1, &[]);
    cluster.n1.links_down(6, [3]);
    end(&cluster, &job, 1);

    let verdict = cluster.n1.ask(&["job", &job]);
    assert_eq!(verdict["cause"], "hardware");
    assert_eq!(verdict["root"]["gpu"]["index"], 6);
    assert!(cluster.drained(&cluster.n1));
}
