//! gpuvet as installed, on a real kernel with systemd, a persistent journal, and Slurm under
//! cgroup v2. The GPUs are simulated. `make test-vm` makes the guest and runs these tests.

mod cgroups;
mod guest;
mod kernel_log;
mod machine;
mod restarts;

use guest::Guest;

const FELL_OFF_THE_BUS: u32 = 79;
/// The plugin says this once for each fault that hits a job, and at no other time.
const VERDICT: &str = "hardware fault";
/// For a test of what a hook makes of a record, which the watcher would otherwise read first.
const NO_WATCHER: &str = "jobs.watch = false";

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_healthy_node_passes_doctor_and_runs_jobs_in_silence() {
    let mut guest = Guest::take();
    println!("{}", guest.out("uname -sr; slurmd -V"));
    assert_eq!(guest.out("ls /sys/class/net"), "lo");
    guest.out("gpuvet doctor --test-job");

    let job = guest.start(4);
    assert_eq!(guest.end(&job, 0), "");
    assert_eq!(guest.ask(&format!("job {job}"))["cause"], "none");
    assert_eq!(guest.state(), "idle");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn an_xid_kills_a_job_and_the_node_drains_reboots_and_returns() {
    let mut guest = Guest::take();
    guest.configure("repair.allow = 'reboot'");
    guest.set_healthcheck_interval(10);
    let victim = guest.start(2);
    let neighbour = guest.start(2);

    guest.xid(1, FELL_OFF_THE_BUS);
    guest.lose_gpu(1);
    // As a CUDA program does when its GPU is gone.
    let told = guest.end(&victim, 1);
    println!("The job's owner reads:\n{told}");
    assert_has(&told, VERDICT);
    assert_has(&guest.reason(), "gpuvet: Xid 79 GPU1");
    assert_eq!(guest.state(), "draining");

    // The reboot waits for the last job. From here on, nobody helps the node.
    guest.finish_part(&neighbour, "step", 0);
    guest.await_boot();
    guest.await_idle();
    guest.until("gpuvet history | grep resumed");
    println!("{}", guest.out("gpuvet history"));

    assert_eq!(guest.ask(&format!("job {victim}"))["cause"], "hardware");
    assert_eq!(guest.ask(&format!("job {neighbour}"))["cause"], "none");
    guest.run_as_user("srun -I60 --gres=gpu:4 true").success();
    guest.set_healthcheck_interval(7200);
}
