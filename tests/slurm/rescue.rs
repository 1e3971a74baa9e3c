//! A job that hangs on a dead GPU is told, stopped and rerun. No health check runs here.

use rig::{Cluster, until};

use crate::{VERDICT, WHOLE_NODE, assert_has, assert_lacks, drained, end};

fn cluster() -> Cluster {
    Cluster::builder().config("jobs.stop-grace = '1s'").start()
}

#[test]
fn two_nodes_that_fail_together_stop_one_step_and_its_srun_names_the_first() {
    let cluster = cluster();
    let script = "srun sh wait.sh; echo status=$?; srun -N1 -w n1 false; echo finished";
    let job = cluster.submit(script, &["-N3", WHOLE_NODE, "--gpuvet-on-fault=stop"]);
    cluster.await_runs(&job, 3);
    cluster.stop_daemon("n2");
    cluster.start_daemon("n2");

    cluster.n3.xid(3, 79);
    until("n3 has spoken", || cluster.output(&job).contains("n3"));
    cluster.n2.xid(5, 119);
    assert_eq!(cluster.await_end(&job), "COMPLETED");

    let output = cluster.output(&job);
    let (stopped, afterwards) = output.split_once("\nstatus=137").expect(&output);
    assert_has(
        stopped.lines().last().unwrap(),
        "first GPU to fail was on n3: Xid 79 GPU3",
    );
    assert_lacks(afterwards, "gpuvet:");
    until("both are drained", || {
        drained(&cluster) == [false, true, true]
    });
    until("no watcher is left", || {
        cluster.nodes().iter().all(|node| node.watcher().is_none())
    });
}

#[test]
fn of_the_jobs_on_a_node_only_the_one_that_asked_and_was_hit_is_stopped() {
    let cluster = cluster();
    let start = |options: &[&str]| {
        cluster.start_script(
            "srun sh wait.sh",
            &[&["-w", "n1", "--gres=gpu:1"], options].concat(),
        )
    };
    let warned = start(&[]);
    // One task has the number of the whole array, and a cancel of that would reach them all.
    let array = cluster.submit(
        "srun sh wait.sh",
        &[
            "-w",
            "n1",
            "--gres=gpu:1",
            "--array=0-1",
            "--gpuvet-on-fault=stop",
        ],
    );
    let sibling = rig::JobId((array.parse::<u32>().unwrap() + 1).to_string());
    cluster.await_runs(&array, 1);
    cluster.await_runs(&sibling, 1);

    // GPUs go to jobs in order of their start, and the task with the array's number starts last.
    cluster.n1.xid(0, 79);
    cluster.n1.xid(2, 79);
    assert_has(&cluster.await_output(&array, VERDICT), "Stopping step");
    cluster.await_output(&warned, "--gpuvet-on-fault=stop");
    assert_eq!(end(&cluster, &sibling, 0), "");
    end(&cluster, &warned, 0);
    assert_eq!(
        [&sibling, &warned].map(|job| cluster.job_state(job)),
        ["COMPLETED"; 2]
    );
}

#[test]
fn a_stopped_job_is_rerun_if_it_asked_and_the_next_run_has_a_clean_comment() {
    let cluster = cluster();
    let options = ["--gres=gpu:1", "--gpuvet-requeue", "--gpuvet-on-fault=stop"];
    let jobs =
        ["srun sh wait.sh", "sh wait.sh"].map(|script| cluster.start_script(script, &options));
    cluster.n1.xid(0, 79);
    cluster.n1.xid(1, 79);
    for job in &jobs {
        assert_ne!(cluster.await_runs(job, 2)[1], "n1");
        assert_has(&cluster.output(job), "This job was requeued");
        assert_lacks(
            &cluster.out(&["scontrol", "show", "job", job]),
            "gpuvet: hardware",
        );
    }
}

#[test]
fn a_heterogeneous_job_is_stopped_for_its_steps_gpu_and_not_for_its_idle_leaders() {
    let cluster = cluster();
    let [leader, other] =
        ["n1", "n2"].map(|node| ["-w", node, WHOLE_NODE, "--gpuvet-on-fault=stop"]);
    let script = "srun --het-group=1 sh wait.sh; echo status=$?";
    let job = cluster.submit_heterogeneous(script, &leader, &other);
    until("its task runs", || {
        cluster.run(&["sh", "-c", "cat *.runs"]).code == 0
    });
    cluster.n1.xid(0, 79);
    cluster.await_output(&job, "n1: Xid 79");
    cluster.n2.xid(0, 79);
    assert_has(&cluster.await_output(&job, "status=137"), "Stopping step");
}
