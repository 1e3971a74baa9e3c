//! `--gpuvet-requeue`.

use rig::{Cluster, JobId, until};

use crate::*;

const ASKING: [&str; 2] = [WHOLE_NODE, "--gpuvet-requeue"];

#[test]
fn a_victim_runs_again_elsewhere_and_begins_by_saying_why() {
    let cluster = Cluster::builder().start();
    let script = "#!/bin/sh\n#SBATCH --gpuvet-requeue\necho run $SLURM_RESTART_COUNT\nsh wait.sh\n";
    rig::write_file(cluster.work().join("job.sh"), script);
    let sbatch = ["sbatch", "--parsable", "-o", "%j.out", WHOLE_NODE, "job.sh"];
    let job = JobId(cluster.run_as_user(&sbatch).success());
    let first = cluster.await_runs(&job, 1).remove(0);
    cluster.node(&first).xid(3, 79);
    cluster.finish(&job, 1);

    assert_ne!(cluster.await_runs(&job, 2)[1], first);
    let output = cluster.await_output(&job, "run 1");
    assert!(
        output.starts_with("gpuvet: This job was requeued"),
        "{output}"
    );
    assert_has(&output, &format!("{first}: Xid 79 GPU3"));
}

#[test]
fn requeues_stop_at_the_cap() {
    let cluster = Cluster::builder().config("jobs.max-requeues = 1").start();
    let job = cluster.start(&ASKING);
    for requeues in 0..2 {
        let node = cluster.await_runs(&job, requeues + 1).remove(requeues);
        cluster.node(&node).xid(0, 79);
        cluster.finish_rerun(&job, requeues as u32, 1);
    }
    assert_eq!(cluster.await_end(&job), "FAILED");
    assert_eq!(cluster.runs(&job).len(), 2);
    let output = cluster.output(&job);
    let (first, second) = output.split_once("This job was requeued").unwrap();
    assert_has(first, "need not be resubmitted");
    assert_has(second, "It will not be requeued");
}

#[test]
fn a_job_that_did_not_ask_ended_well_or_was_stopped_is_not_requeued() {
    let cluster = Cluster::builder().start();
    let silent = occupy(&cluster, &cluster.n1, &[]);
    let [lucky, stopped] =
        [&cluster.n2, &cluster.n3].map(|node| occupy(&cluster, node, &["--gpuvet-requeue"]));
    cluster.nodes().iter().for_each(|node| node.xid(0, 79));

    cluster.finish(&silent, 1);
    cluster.finish(&lucky, 0);
    cluster.out(&["scancel", "--full", "--signal=TERM", &stopped]);
    assert_eq!(
        [&silent, &lucky, &stopped].map(|job| cluster.await_end(job)),
        ["FAILED", "COMPLETED", "FAILED"]
    );
}

#[test]
fn the_task_that_shares_its_arrays_number_is_requeued_alone() {
    let cluster = Cluster::builder().start();
    let array = cluster.start(&[&ASKING[..], &["--array=1-2"]].concat());
    let sibling = JobId("2".into());
    cluster.await_runs(&sibling, 1);
    cluster.node(&cluster.runs(&array)[0]).xid(0, 79);
    cluster.finish(&array, 1);

    cluster.await_runs(&array, 2);
    let shown = cluster.out(&["scontrol", "show", "job", &sibling]);
    assert_has(&shown, "Restarts=0");
    assert_lacks(&shown, "gpuvet: ");
}

#[test]
fn two_faulty_nodes_requeue_their_job_once() {
    let cluster = Cluster::builder().start();
    let job = cluster.start_script("srun sh wait.sh", &[&ASKING[..], &["-N3"]].concat());
    cluster.await_runs(&job, 3);
    cluster.n2.xid(0, 79);
    cluster.n3.xid(0, 79);
    cluster.finish(&job, 1);

    until("the job waits", || cluster.job_state(&job) == "PENDING");
    assert_has(
        &cluster.out(&["scontrol", "show", "job", &job]),
        "Restarts=1",
    );
}

#[test]
fn a_fault_under_a_later_component_requeues_the_whole_heterogeneous_job() {
    let cluster = Cluster::builder().start();
    let script = "srun --het-group=1 sh -c 'SLURM_JOB_ID=1 sh wait.sh'";
    let first = ["-w", "n1", WHOLE_NODE, "--gpuvet-requeue"];
    let leader = cluster.submit_heterogeneous(script, &first, &[WHOLE_NODE]);
    let faulty = cluster.await_runs(&leader, 1).remove(0);
    cluster.node(&faulty).xid(0, 79);
    cluster.finish(&leader, 1);

    await_backfill(&cluster, || cluster.runs(&leader).len() == 2);
    assert_ne!(cluster.runs(&leader)[1], faulty);
    assert_has(&cluster.output(&leader), &format!("was on {faulty}"));
}

#[test]
fn srun_and_salloc_take_the_option_and_their_jobs_just_end() {
    let cluster = Cluster::builder().start();
    for (number, command, launcher) in [("1", "srun", ""), ("2", "salloc", "srun")] {
        let job = JobId(number.into());
        let line = format!("{command} {} {launcher} sh wait.sh", ASKING.join(" "));
        let outcome = std::thread::scope(|scope| {
            let waiting = scope.spawn(|| cluster.run_as_user(&["sh", "-c", &line]));
            cluster.node(&cluster.await_runs(&job, 1)[0]).xid(0, 79);
            cluster.finish(&job, 1);
            waiting.join().unwrap()
        });
        assert_has(&outcome.stderr, VERDICT);
        assert_eq!(cluster.await_end(&job), "FAILED");
    }
}
