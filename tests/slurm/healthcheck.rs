//! The health check: faults between and during jobs, resumes, and the storm budget.

use std::fs;

use rig::{Call, Cluster, until, until_some};

use crate::*;

#[test]
fn run_by_slurmd_it_drains_idle_and_busy_nodes_tells_the_job_and_resumes() {
    let cluster = Cluster::builder().timed_health_check().start();
    let job = occupy(&cluster, &cluster.n2, &[]);
    cluster.n1.links_down(0, [0]);
    cluster.n2.xid(4, 79);

    cluster.await_output(&job, &format!("gpuvet: A GPU of job {job} has failed"));
    until("both are drained", || {
        drained(&cluster) == [true, true, false]
    });
    assert_eq!(cluster.job_state(&job), "RUNNING");

    cluster.n1.heal();
    cluster.await_state(&cluster.n1, &["IDLE"]);
    assert!(cluster.drained(&cluster.n2));
}

#[test]
fn a_running_srun_is_told_once_that_its_gpu_has_failed() {
    let cluster = Cluster::builder().start();
    let srun = format!("srun -w n1 {WHOLE_NODE} sh wait.sh >1.out 2>&1");
    let job = rig::JobId("1".into());
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.out(&["sh", "-c", &srun]));
        cluster.await_runs(&job, 1);
        cluster.n1.links_down(2, [7]);
        cluster.healthcheck(&cluster.n1);
        cluster.healthcheck(&cluster.n1);
        cluster.await_output(&job, "the job may hang");
        cluster.finish(&job, 0);
    });
    assert_eq!(cluster.output(&job).matches("the job may hang").count(), 1);
}

#[test]
fn it_resumes_only_its_own_drains() {
    let cluster = Cluster::builder().start();
    for node in [&cluster.n1, &cluster.n2] {
        node.links_down(0, [0]);
        cluster.healthcheck(node);
        node.heal();
    }
    cluster.update(&cluster.n2, &["state=drain", "reason=ticket 4711"]);
    let imitation = "reason=gpuvet: Xid 64 GPU0, needs service";
    cluster.update(&cluster.n3, &["state=drain", imitation]);
    assert_eq!(drained(&cluster), [true; 3]);

    for node in cluster.nodes() {
        cluster.healthcheck(node);
    }
    assert_eq!(drained(&cluster), [false, true, true]);
    assert_eq!(cluster.reason(&cluster.n2), "ticket 4711");
}

#[test]
fn with_resume_off_a_healed_node_waits_for_a_person() {
    let cluster = Cluster::builder().config("repair.resume = false").start();
    cluster.n1.links_down(0, [0]);
    cluster.healthcheck(&cluster.n1);
    cluster.n1.heal();
    cluster.healthcheck(&cluster.n1);
    assert!(cluster.drained(&cluster.n1));

    cluster.update(&cluster.n1, &["state=resume"]);
    cluster.admit(&cluster.n1);
}

#[test]
fn overlapping_runs_drain_once_and_start_drain_command_once() {
    let cluster = Cluster::builder().start();
    let node = &cluster.n1;
    let pages = node.dir().join("pages");
    let pager = node.script("page", &format!("cat >>{pages:?}; echo >>{pages:?}"));
    cluster.configure(&format!("drain.command = [{pager:?}]"));
    let calls = cluster.watch_slurm_calls();

    node.xid(3, 79);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| cluster.healthcheck(node));
        }
    });

    assert_eq!(calls().join("\n").matches("state=drain").count(), 1);
    let pages = until_some("somebody is paged", || {
        fs::read_to_string(&pages)
            .ok()
            .filter(|text| text.ends_with('\n'))
    });
    let incident: serde_json::Value = serde_json::from_str(&pages).unwrap();
    assert_eq!(incident["node"], "n1");
    assert_eq!(incident["reason"], cluster.reason(node));
}

#[test]
fn drain_command_outlives_the_prolog_that_started_it_and_holds_nothing_up() {
    let cluster = Cluster::builder().start();
    let (node, work) = (&cluster.n1, cluster.work());
    let body = format!("cd {work:?}; until [ -e go ]; do sleep 0.1; done; touch paged");
    let pager = node.script("page", &body);
    cluster.configure(&format!("drain.command = [{pager:?}]"));
    node.xid(0, 79);

    cluster.reject(node);
    rig::write_file(work.join("go"), "");
    until("the command has finished", || work.join("paged").exists());
}

#[test]
fn the_budget_stops_guesses_but_never_certain_faults() {
    let cluster = Cluster::builder()
        .config("drain.budget = 1\ntimeouts.probe = '1s'")
        .start();
    cluster.n1.inject(Call::Init.hangs());
    cluster.n2.inject(Call::Init.hangs());
    cluster.n3.xid(0, 79);
    for node in cluster.nodes() {
        cluster.healthcheck(node);
    }

    assert_eq!(drained(&cluster), [true, false, true]);
    assert_has(&cluster.n2.run(&["history"]).stdout, "storm");
    cluster.admit(&cluster.n2);
}

#[test]
fn a_paused_node_is_left_in_service() {
    let cluster = Cluster::builder().start();
    let node = &cluster.n1;
    cluster.gpuvet_on(node, &["pause", "--for", "2h"]).success();
    node.links_down(0, [0]);
    cluster.healthcheck(node);
    cluster.admit(node);
}

#[test]
fn it_finds_slurm_conf_where_the_prolog_did_and_doctor_warns_until_then() {
    let cluster = Cluster::builder().without_slurm_conf_setting().start();
    let doctor = || cluster.gpuvet_on(&cluster.n1, &["doctor"]).stdout;
    assert_has(&doctor(), "slurm-conf = ");
    cluster.admit(&cluster.n1);
    assert_lacks(&doctor(), "slurm-conf = ");
    cluster.n1.xid(0, 79);
    cluster.healthcheck(&cluster.n1);
    assert!(cluster.drained(&cluster.n1));
}

#[test]
fn a_node_that_is_in_no_partition_drains_and_returns() {
    let cluster = Cluster::builder().start();
    cluster.out(&["scontrol", "update", "partition=main", "nodes=n2,n3"]);
    cluster.n1.links_down(0, [3]);
    cluster.healthcheck(&cluster.n1);
    assert!(cluster.drained(&cluster.n1));
    cluster.n1.heal();
    await_resume(&cluster, &cluster.n1);
}
