//! What the plugin adds to a step on a real, throw-away Slurm cluster.

use std::fs;

use rig::{Cluster, write_file};

use crate::measure::{Series, in_turns};
use crate::table::{Row, Target};

const ROUNDS: usize = 31;
/// Timed from inside, since entering the cluster takes longer than the plugin does.
const STOPWATCH: &str =
    r#"start=${EPOCHREALTIME/./}; "$@" && echo $((${EPOCHREALTIME/./} - start))"#;

pub fn plugin_under_srun() {
    let cluster = Cluster::builder().start();
    let job = cluster.start(&["--nodelist=n1", "--exclusive", "--gres=gpu:8"]);
    let told = cluster.run(&["srun", "--jobid", &job, "--gpuvet=report", "true"]);
    assert!(told.stderr.contains("GPU7"), "the plugin is idle: {told}");

    let new_job = ["--nodelist=n2", "--gres=gpu:8"];
    // With no prolog and no scheduling to wait for, the plugin's share is at its largest.
    let step = ["--jobid", &job];
    let target = Target::AtMost(1.1);
    for (what, place, tasks, target) in [
        ("`srun true`, 1 task", new_job, 1, target),
        ("`srun true`, 64 tasks", new_job, 64, target),
        ("The same inside a job, 1 task", step, 1, Target::None),
        ("The same inside a job, 64 tasks", step, 64, Target::None),
    ] {
        let [without, with] =
            without_and_with_plugin(&cluster, || time_srun(&cluster, place, tasks));
        let row = Row {
            what,
            ours: &with,
            against: ("the same without the plugin", &without),
            target,
        };
        row.print("ms");
    }
}

fn without_and_with_plugin(cluster: &Cluster, time: impl Fn() -> f64) -> [Series; 2] {
    // srun and slurmstepd read this file anew for each step.
    let stack = cluster.dir().join("etc/plugstack.conf");
    let our_line = fs::read_to_string(&stack).expect("the cluster has a plugin stack");
    in_turns(ROUNDS, || {
        ["", &our_line].map(|line| {
            write_file(&stack, line);
            time()
        })
    })
}

fn time_srun(cluster: &Cluster, place: [&str; 2], tasks: u32) -> f64 {
    // Otherwise the wait for the last job's epilog would be timed too.
    cluster.await_state(cluster.node("n2"), &["IDLE"]);
    let stopwatch = ["bash", "-c", STOPWATCH, "stopwatch", "srun"];
    let tasks = format!("--ntasks={tasks}");
    let printed =
        cluster.out(&[&stopwatch[..], &place, &["--overcommit", &tasks, "true"]].concat());
    printed.parse::<f64>().expect("microseconds") / 1000.0
}
