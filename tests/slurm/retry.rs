//! `gpuvet retry`, and `gpuvet job` answering the owner of a job that still runs.

use std::{env, fs};

use rig::{Cluster, ClusterBuilder, JobId, until, write_file, write_script};

use crate::*;

/// Stands in for training. It notes how it was started, and waits to be told how this attempt ends.
const TRAINER: &str = r#"
attempt=$SLURM_JOB_ID.$GPUVET_ATTEMPT
trap 'echo "USR1 reached $SLURMD_NODENAME"' USR1
echo $PPID >$attempt.stepd.$SLURMD_NODENAME
echo $GPUVET_ATTEMPT $SLURMD_NODENAME $MASTER_ADDR $SLURM_GPUS_ON_NODE >>$SLURM_JOB_ID.runs
until [ -e $attempt ]; do sleep 0.2; done
exit $(cat $attempt)
"#;

fn start(builder: ClusterBuilder) -> Cluster {
    let cluster = builder.config("jobs.stop-grace = '1s'").start();
    write_script(cluster.work().join("train"), TRAINER);
    cluster
}

fn submit_as_user(cluster: &Cluster, options: &[&str], script: &str) -> JobId {
    let sbatch = ["sbatch", "--parsable", "-o", "%j.out", "--wrap", script];
    JobId(cluster.run_as_user(&[&sbatch, options].concat()).success())
}

fn end_attempt(cluster: &Cluster, job: &JobId, attempt: u32, status: u8) {
    let file = cluster.work().join(format!("{job}.{attempt}"));
    write_file(file, status.to_string());
}

fn await_sorted_runs(cluster: &Cluster, job: &JobId, count: usize) -> Vec<String> {
    let mut runs = cluster.await_runs(job, count);
    runs.sort();
    runs
}

#[test]
fn under_private_data_the_owner_sees_each_fault_and_each_costs_one_spare() {
    let cluster = start(Cluster::builder().slurm_conf("PrivateData=jobs,nodes"));
    let script = "MASTER_ADDR=n1 exec gpuvet retry -l --spares 2 -- ./train";
    let job = submit_as_user(&cluster, &["-N3", "--gpus-per-node=8"], script);
    let ask = |args: &[&str]| cluster.run_as_user(&[&["gpuvet", "job"], args].concat());
    cluster.await_runs(&job, 1);
    assert_eq!(ask(&[&job, "--bad-nodes"]).success(), "");
    assert_eq!(ask(&[&job, "--json"]).answer()["cause"], "unknown");
    let unseen = ask(&["999", "--bad-nodes"]);
    assert_eq!((unseen.code, &*unseen.stdout), (2, ""));

    // The batch host hangs.
    cluster.n1.xid(3, 79);
    cluster.await_runs(&job, 2);
    if Cluster::can_switch_users() {
        let report = ask(&[&job, "--json"]).answer();
        assert_eq!(report["source"], "controller");
        assert_eq!(report["root"]["node"], "n1");
    }

    // The program crashes before the driver has logged why.
    end_attempt(&cluster, &job, 2, 1);
    cluster.await_output(&job, "Exited with exit code 1");
    cluster.n2.xid(0, 48);
    let runs = cluster.await_runs(&job, 3);
    assert_eq!(runs, ["1 n1 n1 8", "2 n2 n2 8", "3 n3 n3 8"]);
    assert_eq!(ask(&[&job, "--bad-nodes"]).success(), "n[1-2]");

    cluster.out(&["scancel", "--batch", "--signal=USR1", &job]);
    cluster.await_output(&job, "0: USR1 reached n3");
    cluster.n3.xid(0, 48);
    end_attempt(&cluster, &job, 3, 9);
    assert_eq!(cluster.await_end(&job), "FAILED");
    assert_has(&cluster.output(&job), "Too few spares are left");
    let shown = cluster.out(&["scontrol", "show", "job", &job]);
    assert_has(&shown, "ExitCode=9:0");
}

#[test]
fn a_step_that_will_not_end_and_job_wide_totals_do_not_stop_the_next_attempt() {
    let cluster = start(Cluster::builder().slurm_conf("KillWait=1"));
    let options = ["-N3", "--ntasks=6", "--gpus=24"];
    let job = cluster.submit("gpuvet retry --spares 1 -- ./train", &options);
    cluster.await_runs(&job, 4);

    // To Slurm this looks like a task that is stuck in the driver.
    let signal_stepd = |signal| {
        let kill = format!("kill -{signal} $(cat {job}.1.stepd.n2)");
        cluster.out(&["sh", "-c", &kill]);
    };
    signal_stepd("STOP");
    cluster.n2.xid(0, 79);
    let runs = await_sorted_runs(&cluster, &job, 8);
    assert_has(
        &cluster.out(&["squeue", "--steps", "--format=%i"]),
        &format!("{job}.0"),
    );
    assert_eq!(
        runs[4..],
        ["2 n1 n1 8", "2 n1 n1 8", "2 n3 n1 8", "2 n3 n1 8"]
    );
    signal_stepd("CONT");
    end_attempt(&cluster, &job, 2, 0);
    assert_eq!(cluster.await_end(&job), "COMPLETED");
}

#[test]
fn a_bug_beside_a_neighbours_fault_is_not_retried_with_or_without_comments() {
    let cluster = start(Cluster::builder());
    let script = "gpuvet retry --spares 1 -- ./train; echo status=$?";
    let submit = || cluster.start_script(script, &["-w", "n[1-2]", "--gpus-per-node=2"]);
    let (job, without_comments) = (submit(), submit());
    let json = r#"AdminComment={"project": 7}"#;
    cluster.out(&["scontrol", "update", "job", &without_comments, json]);

    cluster.n1.xid(gpu_with_minor(&cluster.n1, 7), 79);
    until("n1 is drained", || cluster.drained(&cluster.n1));
    for job in [&job, &without_comments] {
        end_attempt(&cluster, job, 1, 7);
    }
    for job in [&job, &without_comments] {
        assert_lacks(&cluster.await_output(job, "status=7"), "Trying again");
    }
}

#[test]
fn without_comments_a_drain_serves_even_across_an_outage_and_a_cancelled_job_ends() {
    let cluster = start(Cluster::builder().config("jobs.comment = 'off'"));
    let script = "exec gpuvet retry --spares 2 -- ./train";
    let job = cluster.submit(script, &["-N3", "--gpus-per-node=8"]);
    cluster.await_runs(&job, 1);
    // Slurm gives times in whole seconds, and the restart must be seen to come after the job's start.
    let second = || jiff::Timestamp::now().as_second();
    let started = second();
    until("the clock has moved on", || second() > started);
    cluster.stop_daemon("slurmctld");
    cluster.n1.xid(0, 79);
    end_attempt(&cluster, &job, 1, 1);
    cluster.await_output(&job, VERDICT);
    cluster.start_daemon("slurmctld");
    assert_eq!(cluster.await_runs(&job, 2)[1], "2 n2 n2 8");

    cluster.n2.xid(0, 48);
    until("n2 is drained", || cluster.drained(&cluster.n2));
    cluster.out(&["scancel", &job]);
    assert_eq!(cluster.await_end(&job), "CANCELLED");
    assert_eq!(cluster.output(&job).matches("Trying again").count(), 1);
}

#[test]
#[ignore = "needs PyTorch: make test-torch"]
fn the_torchrun_recipe_resumes_from_its_checkpoint_and_learns_the_same() {
    let torch = env::var("TORCH").expect("TORCH names a directory with bin/torchrun");
    let cluster = start(Cluster::builder());
    let work = cluster.work();
    let page = include_str!("../../docs/user-guide.md");
    let recipe = page
        .split("```")
        .find(|block| block.contains("exec torchrun"));
    let (_language, recipe) = recipe.unwrap().split_once('\n').unwrap();
    write_file(work.join("train.sbatch"), recipe);
    write_file(work.join("train.py"), include_str!("../torch/train.py"));
    // The cluster has mounts of its own, so only there do the nodes' names lead to its loopback.
    write_file(work.join("hosts"), "127.0.0.1 localhost n1 n2 n3\n");
    cluster.out(&["mount", "--bind", "hosts", "/etc/hosts"]);

    let sbatch = format!(
        "PATH=$PATH:{torch}/bin GLOO_SOCKET_IFNAME=lo \
         sbatch --parsable -o %j.out --nodes=3 --gpus-per-node=2 train.sbatch"
    );
    let job = JobId(cluster.out(&["sh", "-c", &sbatch]));
    cluster.await_output(&job, "n1 hangs in step 12");
    cluster.n1.xid(gpu_with_minor(&cluster.n1, 0), 79);
    let (state, output) = (cluster.await_end(&job), cluster.output(&job));
    println!("{output}");
    assert_eq!(state, "COMPLETED");
    assert_has(&output, "n2 leads 4 ranks from step 10");
    let weights = output.lines().find(|line| line.contains("trained weights"));

    fs::remove_file(work.join("checkpoint.pt")).unwrap();
    let undisturbed = format!(
        "GLOO_SOCKET_IFNAME=lo SLURMD_NODENAME=login GPUVET_ATTEMPT=0 \
         {torch}/bin/torchrun --nproc-per-node=4 train.py"
    );
    assert_has(&cluster.out(&["sh", "-c", &undisturbed]), weights.unwrap());
}
