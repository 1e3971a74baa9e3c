//! The main job, from an installed package: its own paths, its snippets and the default
//! configuration file. `packaging/test.sh` runs this where `/etc` is a throw-away overlay.

use rig::{Cluster, code, until};

const GPUVET: &str = "/usr/bin/gpuvet";

fn main() {
    let cluster = Cluster::of_the_installed_package();

    let doctor = cluster.run(&[GPUVET, "doctor", "--node", "n1", "--test-job"]);
    println!("{}", doctor.success());

    let job = cluster.start_script("srun sh wait.sh", &["-w", "n1", "--gres=gpu:8"]);
    cluster.n1.xid(3, 79);
    (cluster.n1).edit(|scenario| scenario.lose_gpu(3, code::GPU_IS_LOST));
    cluster.finish(&job, 1);
    cluster.await_end(&job);

    let (told, reason) = (cluster.output(&job), cluster.reason(&cluster.n1));
    println!("{told}{reason}");
    assert!(told.contains("hardware fault"), "the user was not told");
    assert!(reason.starts_with("gpuvet: Xid 79 GPU3"), "wrong reason");
    until("accounting has the verdict", || {
        cluster.comment(&job).contains("gpuvet: hardware")
    });
    let next = cluster.out(&["srun", "--gres=gpu:8", "printenv", "SLURMD_NODENAME"]);
    assert_ne!(next, "n1", "a job ran on the faulty node");
}
