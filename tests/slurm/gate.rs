//! The prolog and the epilog keep jobs off a bad node, and leave other people's drains alone.

use rig::{Cluster, until};

use crate::*;

#[test]
fn a_gpu_fails_the_user_is_told_the_node_drains_and_the_next_job_runs_elsewhere() {
    let cluster = Cluster::builder().accounting().start();
    let victim = occupy(&cluster, &cluster.n1, &[]);
    let waiting = cluster.submit("sh wait.sh", &["-w", "n1", WHOLE_NODE]);
    cluster.n1.xid(3, 79);

    let output = end(&cluster, &victim, 1);
    assert_has(
        &output,
        &format!("gpuvet: Job {victim} hit a GPU {VERDICT}"),
    );
    assert_has(&output, "New jobs will avoid n1");
    assert_has(&cluster.out(&["sinfo", "-R"]), "gpuvet: Xid 79 GPU3");
    assert_has(&cluster.reason(&cluster.n1), "needs reboot");
    assert_has(
        &await_comment(&cluster, &victim, "gpuvet: hardware on n1"),
        "xid 79 gpu3",
    );

    let next = cluster.out(&["srun", "-N2", WHOLE_NODE, "printenv", "SLURMD_NODENAME"]);
    assert_lacks(&next, "n1");
    assert_eq!(cluster.job_state(&waiting), "PENDING");
    assert!(cluster.runs(&waiting).is_empty());
}

#[test]
fn a_healthy_job_costs_no_call_to_slurm_and_hears_nothing() {
    let cluster = Cluster::builder().start();
    let calls = cluster.watch_slurm_calls();
    let job = cluster.submit(
        "srun -n6 true; srun -N1 -n2 false",
        &["-N3", "-n6", WHOLE_NODE],
    );
    assert_eq!(cluster.await_end(&job), "FAILED");
    assert!(cluster.healthcheck(&cluster.n1).is_silent_success());

    assert_lacks(&cluster.output(&job), "gpuvet");
    assert_eq!(calls(), [""; 0]);

    cluster.n1.xid(0, 79);
    cluster.healthcheck(&cluster.n1);
    assert_has(&calls().join("\n"), "state=drain");
}

#[test]
fn a_rejected_batch_job_is_not_held_and_runs_elsewhere() {
    let cluster = Cluster::builder().start();
    cluster.n1.remap_pending(3);
    let job = cluster.start(&[WHOLE_NODE]);

    assert_ne!(cluster.runs(&job), ["n1"]);
    assert_has(
        &cluster.out(&["scontrol", "show", "job", &job]),
        "Restarts=1",
    );
    assert_has(&cluster.reason(&cluster.n1), "GPU3");
}

#[test]
fn one_bad_node_sends_a_job_of_several_away_before_its_script_starts() {
    let cluster = Cluster::builder().start();
    cluster.n2.links_down(1, [0]);
    let job = cluster.start_script("echo on $SLURM_NODELIST; sh wait.sh", &["-N2", WHOLE_NODE]);

    assert_eq!(cluster.output(&job), "on n[1,3]\n");
    assert_eq!(drained(&cluster), [false, true, false]);
}

#[test]
fn two_bad_nodes_send_their_job_away_once_and_leave_it_unheld() {
    let cluster = Cluster::builder().start();
    cluster.n1.links_down(1, [0]);
    cluster.n2.xid(0, 79);
    let job = cluster.submit("echo ran", &["-N3", WHOLE_NODE]);
    for node in [&cluster.n1, &cluster.n2] {
        cluster.await_state(node, &["DRAIN", "IDLE"]);
    }

    let shown = cluster.out(&["scontrol", "show", "job", &job]);
    assert_has(&shown, "Restarts=1");
    assert_lacks(&shown, "Priority=0");
    assert_eq!(cluster.output(&job), "");
}

#[test]
fn rejecting_the_task_that_shares_its_arrays_number_leaves_its_siblings_alone() {
    let cluster = Cluster::builder().start();
    cluster.n3.remap_pending(0);
    let array = cluster.submit("sh wait.sh", &["--array=1-3", WHOLE_NODE]);
    cluster.await_state(&cluster.n3, &["DRAIN", "IDLE"]);

    let tasks = cluster.out(&["squeue", "-h", "-S", "i", "-O", "JobID,RestartCnt,State"]);
    let tasks: Vec<&str> = tasks.split_whitespace().collect();
    assert_eq!(
        tasks,
        [
            "2", "0", "RUNNING", "3", "0", "RUNNING", &array, "1", "PENDING"
        ]
    );
}

#[test]
fn a_heterogeneous_job_is_requeued_whole_when_a_later_component_is_rejected() {
    let cluster = Cluster::builder().start();
    cluster.n2.remap_pending(0);
    let script = "echo on $SLURM_JOB_NODELIST_HET_GROUP_1; sh wait.sh";
    let leader = cluster.submit_heterogeneous(script, &["-w", "n1", WHOLE_NODE], &[WHOLE_NODE]);

    await_backfill(&cluster, || cluster.output(&leader).contains("on n3"));
    assert_eq!(drained(&cluster), [false, true, false]);
}

#[test]
fn a_waiting_srun_or_salloc_is_told_why_it_was_turned_away() {
    let cluster = Cluster::builder().start();
    for (command, node) in [("srun", &cluster.n1), ("salloc", &cluster.n2)] {
        node.links_down(4, [2]);
        let outcome = cluster.run_as_user(&[command, "-w", node.name(), WHOLE_NODE, "echo", "ran"]);
        assert_ne!(outcome.code, 0, "{outcome}");
        assert_lacks(&outcome.stdout, "ran");
        let told = format!("gpuvet: {} turned this job away", node.name());
        assert_has(&outcome.stderr, &told);
        assert_has(&outcome.stderr, "GPU4");
    }
}

#[test]
fn dry_run_mode_records_faults_and_changes_nothing_in_slurm() {
    let cluster = Cluster::builder().config("mode = 'dry-run'").start();
    let calls = cluster.watch_slurm_calls();
    cluster.n1.links_down(0, [0]);
    let job = occupy(&cluster, &cluster.n1, &["--gpuvet-requeue"]);
    cluster.n1.xid(2, 79);

    assert_lacks(&end(&cluster, &job, 1), "will avoid");
    cluster.healthcheck(&cluster.n1);
    cluster.admit(&cluster.n1);
    assert_eq!(calls(), [""; 0]);
    assert_eq!(cluster.n1.ask(&["job", &job])["cause"], "hardware");
}

#[test]
fn an_administrators_reason_survives_and_so_does_the_fault_behind_it() {
    let cluster = Cluster::builder().start();
    let node = &cluster.n1;
    let job = occupy(&cluster, node, &[]);
    cluster.update(node, &["state=drain", "reason=fan swap"]);
    node.xid(0, 95);
    end(&cluster, &job, 1);
    cluster.healthcheck(node);

    assert_eq!(cluster.reason(node), "fan swap");
    assert_has(&cluster.gpuvet_on(node, &["status"]).stdout, "Xid 95");

    cluster.update(node, &["state=resume"]);
    cluster.reject(node);
    assert_has(&cluster.reason(node), "gpuvet: Xid 95 GPU0");
}

#[test]
fn a_resume_ends_a_logged_fault_but_neither_a_live_one_nor_one_that_needs_service() {
    let cluster = Cluster::builder().start();
    cluster.n1.xid(0, 119);
    cluster.n2.links_down(0, [1]);
    cluster.n3.xid(0, 64);
    for node in cluster.nodes() {
        cluster.reject(node);
        cluster.update(node, &["state=resume"]);
    }

    cluster.admit(&cluster.n1);
    cluster.reject(&cluster.n2);
    cluster.reject(&cluster.n3);

    cluster.gpuvet_on(&cluster.n3, &["clear"]).success();
    await_resume(&cluster, &cluster.n3);
    cluster.admit(&cluster.n3);
}

#[test]
fn a_job_cancelled_during_the_prolog_that_rejects_it_stays_cancelled() {
    let cluster = Cluster::builder()
        .slurm_conf("Prolog={dir}/slow-prolog")
        .start();
    let (work, hooks) = (cluster.work(), cluster.dir().join("hooks"));
    let wait_then_judge = format!(
        "cd {work:?}; touch began; until [ -e go ]; do sleep 0.1; done; exec {hooks:?}/gpuvet-prolog"
    );
    rig::write_script(cluster.dir().join("slow-prolog"), &wait_then_judge);
    cluster.n1.xid(0, 79);

    let job = cluster.submit("sh wait.sh", &["-w", "n1", WHOLE_NODE]);
    until("the prolog runs", || work.join("began").exists());
    cluster.out(&["scancel", &job]);
    rig::write_file(work.join("go"), "");

    cluster.await_state(&cluster.n1, &["DRAIN", "IDLE"]);
    assert_eq!(cluster.job_state(&job), "CANCELLED");
}

#[test]
fn every_job_of_a_burst_is_requeued_though_the_controller_is_slow() {
    let cluster = Cluster::builder().config("timeouts.slurm = '10s'").start();
    let calls = cluster.watch_slurm_calls();
    for command in ["scontrol", "sinfo", "squeue"] {
        cluster
            .n1
            .stub(command, &format!(r#"sleep 0.7; exec {command} "$@""#));
    }
    cluster.n1.remap_pending(0);
    cluster.out(&["scontrol", "update", "partition=main", "state=down"]);
    (0..8).for_each(|_| drop(cluster.submit("true", &["-w", "n1", "--gres=gpu:1"])));
    cluster.out(&["scontrol", "update", "partition=main", "state=up"]);

    let jobs = until_some("every job has been turned away", || {
        let jobs = cluster.out(&["scontrol", "--oneliner", "show", "job"]);
        let is_back = |job: &str| job.contains("JobState=PENDING") && !job.contains("Restarts=0");
        jobs.lines().all(is_back).then_some(jobs)
    });
    assert_lacks(&jobs, " Priority=0 ");
    assert_lacks(&calls().join("\n"), "show node");
}
