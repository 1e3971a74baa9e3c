//! The throw-away cluster by itself, without gpuvet.

use std::fs;
use std::path::Path;

use rig::{Cluster, until};

#[test]
fn jobs_run_and_are_accounted_for_across_restarts_of_the_daemons() {
    let cluster = Cluster::builder().without_gpuvet().accounting().start();
    let job = cluster.start_script("echo hello; srun sh wait.sh", &["-w", "n2", "--gres=gpu:8"]);
    for daemon in ["slurmdbd", "slurmctld"] {
        cluster.stop_daemon(daemon);
        cluster.start_daemon(daemon);
    }
    cluster.finish(&job, 3);

    assert_eq!(cluster.await_end(&job), "FAILED");
    assert_eq!(cluster.runs(&job), ["n2"]);
    assert!(cluster.output(&job).starts_with("hello\n"));
    until("accounting has the exit status", || {
        cluster.out(&["sacct", "-XnP", "-j", &job, "-o", "ExitCode"]) == "3:0"
    });
}

#[test]
fn a_failing_prolog_turns_jobs_away_and_nothing_outlasts_the_cluster() {
    let cluster = Cluster::builder()
        .without_gpuvet()
        .slurm_conf("Prolog={dir}/prolog")
        .start();
    rig::write_script(
        cluster.dir().join("prolog"),
        r#"[ "$SLURMD_NODENAME" != n1 ]"#,
    );
    cluster.reject(&cluster.n1);
    cluster.admit(&cluster.n2);
    assert_eq!(cluster.reason(&cluster.n1), "Prolog error");

    let dir = cluster.dir().to_owned();
    let init = fs::read_to_string(dir.join("init.pid")).unwrap();
    drop(cluster);
    assert!(!dir.exists());
    until("the cluster's init is gone", || {
        !Path::new("/proc").join(init.trim()).exists()
    });
}
