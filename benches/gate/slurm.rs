//! What the plugin adds to a step on a real, throw-away Slurm cluster.

use std::fs;

use rig::{Cluster, JobId, write_file};

use crate::measure::in_turns;
use crate::table::{Row, Target};

const ROUNDS: usize = 31;
/// Timed from inside, since entering the cluster takes longer than the plugin does.
const STOPWATCH: &str =
    r#"start=${EPOCHREALTIME/./}; "$@" && echo $((${EPOCHREALTIME/./} - start))"#;

pub fn plugin_under_srun() {
    let cluster = Cluster::builder().start();
    // Steps of one job, so that no prolog and no scheduling is timed.
    let job = cluster.start(&["--nodelist=n1", "--exclusive", "--gres=gpu:8"]);
    let told = cluster.run(&["srun", "--jobid", &job, "--gpuvet=report", "true"]);
    assert!(told.stderr.contains("GPU7"), "the plugin is idle: {told}");

    // srun and slurmstepd read this file anew for each step.
    let stack = cluster.dir().join("etc/plugstack.conf");
    let our_line = fs::read_to_string(&stack).expect("the cluster has a plugin stack");
    for (what, tasks) in [("`srun true`, 1 task", 1), ("`srun true`, 64 tasks", 64)] {
        let [without, with] = in_turns(ROUNDS, || {
            ["", &our_line].map(|line| {
                write_file(&stack, line);
                time_step(&cluster, &job, tasks)
            })
        });
        let row = Row {
            what,
            ours: &with,
            against: ("the same without the plugin", &without),
            target: Target::None,
        };
        row.print("ms");
    }
}

fn time_step(cluster: &Cluster, job: &JobId, tasks: u32) -> f64 {
    let tasks = format!("--ntasks={tasks}");
    let srun = ["srun", "--jobid", job, "--overcommit", &tasks, "true"];
    let printed = cluster.out(&[&["bash", "-c", STOPWATCH, "stopwatch"], &srun[..]].concat());
    printed.parse::<f64>().expect("microseconds") / 1000.0
}
