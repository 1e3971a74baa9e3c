//! gpuvet at work on a real, throw-away Slurm cluster with simulated GPUs: `make demo`.

use std::time::Instant;

use rig::{Cluster, code, until, write_file};

/// It hangs in its first attempt, as ranks do that wait for a dead GPU.
const TRAINING: &str = r#"
echo "attempt $GPUVET_ATTEMPT: rank $SLURM_PROCID is training on $SLURMD_NODENAME"
echo "$SLURMD_NODENAME" >>"$SLURM_JOB_ID.runs"
[ -e fault ] || exec sleep 600
"#;

fn main() {
    say("Starting Slurm: a controller, accounting, and the nodes n1, n2 and n3.");
    println!("Slurm and gpuvet are real. The GPUs, eight H100s a node, are simulated,");
    println!("and so are their kernel log and the training.");
    a_gpu_falls_off_the_bus(&Cluster::builder().accounting().start());

    say("Starting a fresh cluster, where slurmd runs the health check every other second.");
    a_node_repairs_itself(&Cluster::builder().timed_health_check().start());

    say("Both clusters are gone, and nothing is left running.");
}

fn a_gpu_falls_off_the_bus(cluster: &Cluster) {
    show(cluster, "sinfo --version");

    say("A job trains on two nodes and keeps one spare: gpuvet retry --spares 1 -- sh train.sh");
    cluster.configure("jobs.stop-grace = '2s'");
    write_file(cluster.work().join("train.sh"), TRAINING);
    let job = cluster.submit(
        "gpuvet retry --spares 1 -- sh train.sh",
        &["-J", "train", "--nodes=3", "--gpus-per-node=8"],
    );
    cluster.await_runs(&job, 2);
    show(cluster, "squeue -o '%.5i %.8j %.8T %N'");

    say("GPU3 of n1 falls off the bus (Xid 79), and every rank hangs.");
    write_file(cluster.work().join("fault"), "");
    let fault = Instant::now();
    cluster.n1.xid(3, 79);
    cluster
        .n1
        .edit(|scenario| scenario.lose_gpu(3, code::GPU_IS_LOST));
    cluster.await_runs(&job, 4);
    let seconds = fault.elapsed().as_secs_f64();
    println!("{seconds:.1} s later, 2 s of them grace, it trains again. Its owner reads:");
    assert_eq!(cluster.await_end(&job), "COMPLETED");
    show(cluster, &format!("cat {job}.out"));

    say("The node is drained, with a reason that names the GPU.");
    until("n1 is drained", || cluster.drained(&cluster.n1));
    show(cluster, "sinfo -R");
    show(cluster, "sinfo -R -h -o '%N %E'");

    say("Accounting records that the hardware was at fault.");
    until("accounting has the verdict", || {
        cluster.comment(&job).contains("gpuvet: hardware")
    });
    show(
        cluster,
        &format!("sacct -XP -j {job} -o JobID,JobName,State,AdminComment"),
    );
    show(cluster, &format!("gpuvet job {job} --node n1"));

    say("The next job runs somewhere else.");
    let node = show(cluster, "srun --gres=gpu:8 printenv SLURMD_NODENAME");
    assert_ne!(node, "n1", "a job ran on the faulty node");
}

fn a_node_repairs_itself(cluster: &Cluster) {
    let node = &cluster.n2;
    let reset = node.reset_command();
    let verified = node.dir().join("verified");
    let verify = node.script("verify", &format!("touch {verified:?}"));
    println!("It has repair.allow = \"reset\". Stand-ins play nvidia-smi and dcgmi.");
    cluster.configure(&format!(
        "repair = {{ allow = 'reset', reset-command = [{reset:?}], verify-command = [{verify:?}] }}"
    ));

    say("While a job runs on n2, a row of GPU5's memory fails. Remapping it takes a reset.");
    let job = cluster.start(&["-J", "infer", "-w", "n2", "--gres=gpu:1"]);
    node.remap_pending(5);
    until("n2 is draining", || cluster.drained(node));
    show(cluster, "sinfo -N -o '%8N %9T %E'");
    show(cluster, "squeue -o '%.5i %.8j %.8T %N'");
    assert_eq!(node.resets(), 0, "a GPU was reset under a job");

    say("The job ends. With no human step, n2 is reset, verified and resumed.");
    cluster.finish(&job, 0);
    cluster.await_state(node, &["IDLE"]);
    assert!(verified.exists(), "n2 was resumed unverified");
    until("the resume is in the history", || {
        node.run(&["history"]).stdout.contains("resumed")
    });
    show(cluster, "gpuvet history --node n2");
    show(cluster, "srun -w n2 --gres=gpu:8 printenv SLURMD_NODENAME");
}

fn say(text: &str) {
    println!("\n== {text}");
}

/// Runs a command line in the cluster, and prints it with its output.
fn show(cluster: &Cluster, line: &str) -> String {
    let outcome = cluster.run(&["sh", "-c", line]);
    print!("$ {line}\n{}{}", outcome.stdout, outcome.stderr);
    outcome.success()
}
