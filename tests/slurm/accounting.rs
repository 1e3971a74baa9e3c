//! The verdict in the job's comment, and `gpuvet job` reading it back.

use rig::{Cluster, JobId, until};

use crate::*;

fn set_comment(cluster: &Cluster, job: &JobId, text: &str) {
    let comment = format!("AdminComment={text}");
    cluster.out(&["scontrol", "update", "job", job, &comment]);
}

/// `gpuvet job`, as its owner runs it on a login node.
fn ask_as_user(cluster: &Cluster, args: &[&str]) -> rig::Outcome {
    cluster.run_as_user(&[&["gpuvet", "--node", "login", "job"], args].concat())
}

#[test]
fn in_a_job_of_many_nodes_only_the_faulty_ones_speak_and_each_is_recorded() {
    let cluster = Cluster::builder().accounting().start();
    let options = ["-N3", "--ntasks-per-node=2", WHOLE_NODE];
    let job = cluster.start_script("srun sh wait.sh; sh wait.sh", &options);
    cluster.await_runs(&job, 6);
    cluster.n1.xid(0, 45);
    cluster.n2.xid(5, 74);
    cluster.n3.xid(2, 48);

    let output = end(&cluster, &job, 1);
    assert_eq!(output.matches(VERDICT).count(), 2, "{output}");
    assert_lacks(&output, "Xid 45");
    assert_eq!(drained(&cluster), [false, true, true]);

    await_comment(&cluster, &job, "hardware on n2");
    assert_lacks(&await_comment(&cluster, &job, "hardware on n3"), "n1");
    let bad_nodes = ask_as_user(&cluster, &[&job, "--bad-nodes"]);
    assert_eq!(bad_nodes.success(), "n[2-3]");
}

#[test]
fn a_sites_own_comment_is_kept_and_jobs_comment_chooses_the_field() {
    let cluster = Cluster::builder().accounting().start();
    // A contained error is the hardware's fault, and leaves the node in service for the next job.
    let hit = |site_comment: &str| {
        let job = occupy(&cluster, &cluster.n1, &[]);
        set_comment(&cluster, &job, site_comment);
        cluster.n1.xid(0, 94);
        end(&cluster, &job, 1);
        await_comment(&cluster, &job, site_comment);
        job
    };
    let cause = |job: &JobId| ask_as_user(&cluster, &[job, "--json"]).answer()["cause"].clone();

    let prose = "ticket 7, project=x|y; see (wiki)";
    let job = hit(prose);
    await_comment(&cluster, &job, &format!("{prose}; gpuvet: hardware on n1"));
    assert_eq!(cause(&job), "hardware");

    let json = r#"{"gpu": 1}"#;
    assert_eq!(cluster.comment(&hit(json)), json);

    cluster.configure("jobs.comment = 'system'");
    let job = hit(json);
    assert_eq!(cluster.comment(&job), json);
    assert_eq!(cause(&job), "hardware");

    cluster.configure("jobs.comment = 'off'");
    let job = hit("mine");
    assert_eq!(cluster.comment(&job), "mine");
    assert_eq!(cause(&job), "unknown");
    assert_has(
        &ask_as_user(&cluster, &[&job]).success(),
        "does not rule one out",
    );
}

#[test]
fn the_comment_lands_on_the_one_array_task_or_component_that_was_hit() {
    let cluster = Cluster::builder().accounting().start();
    let comments = |job: &JobId| {
        let rows = cluster.out(&["sacct", "-XnP", "-j", job, "-o", "JobID,AdminComment"]);
        let hit = rows.lines().filter(|row| row.contains("gpuvet"));
        hit.map(|row| row[..row.find('|').unwrap()].to_owned())
            .collect::<Vec<_>>()
    };
    let cause = |job: &str| ask_as_user(&cluster, &[job, "--json"]).answer()["cause"].clone();
    let await_empty_queue = || until("all is over", || cluster.out(&["squeue", "-h"]).is_empty());

    // The last task has the array's own number.
    let script = "[ $SLURM_ARRAY_TASK_ID != 3 ] || sh wait.sh";
    let array = cluster.start_script(script, &["--array=1-3", WHOLE_NODE]);
    cluster.node(&cluster.runs(&array)[0]).xid(0, 94);
    cluster.finish(&array, 1);
    await_empty_queue();
    await_comment(&cluster, &array, "gpuvet: hardware");
    assert_eq!(comments(&array), [format!("{array}_3")]);
    assert_eq!(cause(&format!("{array}_3")), "hardware");
    assert_eq!(cause(&format!("{array}_3.batch")), "hardware");
    assert_eq!(cause(&format!("{array}_1")), "unknown");

    for (component, node) in [(0, &cluster.n1), (1, &cluster.n2)] {
        let [first, second] = ["n1", "n2"].map(|node| ["-w", node, WHOLE_NODE]);
        let leader = cluster.submit_heterogeneous("sh wait.sh", &first, &second);
        cluster.await_runs(&leader, 1);
        node.xid(0, 94);
        cluster.finish(&leader, 1);
        await_empty_queue();
        await_comment(&cluster, &leader, "gpuvet: hardware");
        // A live comment can reach accounting before the component's name does.
        until("accounting names the component", || {
            comments(&leader) == [format!("{leader}+{component}")]
        });
        assert_eq!(cause(&leader), "hardware");
        assert_eq!(cause(&format!("{leader}+{component}")), "hardware");
    }
}

#[test]
fn a_requeue_comes_before_the_comment_which_stays_on_the_run_that_failed() {
    let cluster = Cluster::builder().accounting().start();
    let calls = cluster.watch_slurm_calls();
    let job = cluster.start(&[WHOLE_NODE, "--gpuvet-requeue"]);
    set_comment(&cluster, &job, "ticket 7");
    let node = cluster.node(&cluster.runs(&job)[0]);
    node.xid(3, 79);
    cluster.finish(&job, 1);
    cluster.await_runs(&job, 2);
    cluster.finish_rerun(&job, 1, 0);
    assert_eq!(cluster.await_end(&job), "COMPLETED");

    let calls = calls();
    let place = |part| calls.iter().position(|call| call.contains(part)).unwrap();
    assert!(place("state=drain") < place("scontrol requeue"));
    let before_the_requeue = &calls[..place("scontrol requeue")];
    assert_lacks(&before_the_requeue.join("\n"), "sacctmgr");

    until("accounting has the second run's end", || {
        cluster
            .out(&["sacct", "-XnP", "-j", &job, "-o", "State"])
            .contains("COMPLETED")
    });
    let report = ask_as_user(&cluster, &[&job, "--json"]).answer();
    let causes: Vec<_> = report
        .list("/runs")
        .iter()
        .map(|run| &run["cause"])
        .collect();
    assert_eq!(causes, ["hardware", "unknown"], "{report}");
    assert_eq!(report["runs"][0]["root"]["code"], 79);
    assert_eq!(report["runs"][0]["root"]["gpu"]["pci"], node.pci(3));
    assert!(report["runs"][0]["start"].is_string(), "{report}");
    assert!(report["runs"][0]["gpu_hours"].is_number(), "{report}");
    assert_eq!(cluster.comment(&job).matches("ticket 7").count(), 2);
    assert_has(
        &ask_as_user(&cluster, &[&job]).success(),
        "a GPU fault hit an earlier run",
    );
}

#[test]
fn a_rejected_job_that_cannot_be_requeued_says_so_in_accounting() {
    let cluster = Cluster::builder().accounting().start();
    cluster.n1.links_down(2, [0, 1]);
    let batch = cluster.submit("true", &["-w", "n1", WHOLE_NODE, "--no-requeue"]);
    let comment = await_comment(&cluster, &batch, "gpuvet: rejected by n1");
    assert_has(&comment, ", and the job could not be requeued");
    assert_has(&ask_as_user(&cluster, &[&batch]).success(), "turned away");

    cluster.n2.xid(0, 79);
    cluster.reject(&cluster.n2);
    let interactive = JobId("2".into());
    await_comment(&cluster, &interactive, "gpuvet: rejected by n2");
    let bad_nodes = ask_as_user(&cluster, &[&interactive, "--bad-nodes"]);
    assert_eq!(bad_nodes.success(), "n2");
}

#[test]
fn an_xid_just_after_the_end_still_reaches_accounting_where_any_user_can_ask() {
    let cluster = Cluster::builder().accounting().start();
    let job = occupy(&cluster, &cluster.n1, &[]);
    assert_eq!(end(&cluster, &job, 1), "");
    cluster.n1.xid(4, 79);
    until("the health check has written the comment", || {
        cluster.healthcheck(&cluster.n1);
        cluster.comment(&job).contains("gpuvet: hardware on n1")
    });

    // A site may keep its configuration to itself.
    cluster.out(&["sh", "-c", "chmod 600 $GPUVET_CONFIG"]);
    let report = ask_as_user(&cluster, &[&job]).success();
    for part in [VERDICT, "GPU-hours", "Next: resubmit"] {
        assert_has(&report, part);
    }
}

#[test]
fn with_slurmdbd_frozen_or_down_the_node_drains_and_the_comment_follows_later() {
    let cluster = Cluster::builder().accounting().start();
    cluster.configure("timeouts.slurm = '4s'");
    let hit = |node, job| {
        rig::Node::xid(node, 0, 79);
        assert_has(&end(&cluster, job, 1), VERDICT);
        cluster.await_state(node, &["DRAIN", "IDLE"]);
        assert_has(&cluster.reason(node), "gpuvet: Xid 79");
    };
    let victims = [&cluster.n1, &cluster.n2].map(|node| (node, occupy(&cluster, node, &[])));

    cluster.with_frozen("slurmdbd", || hit(victims[0].0, &victims[0].1));
    cluster.stop_daemon("slurmdbd");
    hit(victims[1].0, &victims[1].1);
    cluster.start_daemon("slurmdbd");

    for (node, job) in &victims {
        until("the health check has written the comment", || {
            cluster.healthcheck(node);
            cluster.comment(job).contains("gpuvet: hardware")
        });
    }
}

#[test]
fn without_accounting_nothing_is_left_to_retry_and_users_are_told_why_there_is_no_answer() {
    let cluster = Cluster::builder().start();
    let job = occupy(&cluster, &cluster.n1, &[]);
    cluster.n1.xid(0, 94);
    end(&cluster, &job, 1);

    let calls = cluster.watch_slurm_calls();
    assert!(cluster.healthcheck(&cluster.n1).is_silent_success());
    assert_eq!(calls(), [""; 0]);

    // The controller keeps the comment only until it forgets the job.
    assert_has(&ask_as_user(&cluster, &[&job]).success(), VERDICT);
    let outcome = ask_as_user(&cluster, &["999"]);
    assert_eq!(outcome.code, 2);
    assert_has(&outcome.stderr, "accounting cannot be asked");
}

#[test]
fn a_user_learns_the_bad_nodes_of_every_component_while_the_job_runs() {
    let cluster = Cluster::builder().start();
    let [first, second] = ["n1", "n2"].map(|node| ["-w", node, WHOLE_NODE]);
    let leader = cluster.submit_heterogeneous("sh wait.sh", &first, &second);
    cluster.await_runs(&leader, 1);
    let bad_nodes = || ask_as_user(&cluster, &[&leader, "--bad-nodes"]).success();
    assert_eq!(bad_nodes(), "");

    cluster.update(&cluster.n1, &["state=drain", "reason=fan swap"]);
    for node in [&cluster.n2, &cluster.n3] {
        node.xid(0, 79);
        cluster.healthcheck(node);
    }
    assert_eq!(bad_nodes(), "n2");
}

#[test]
fn the_node_and_accounting_name_the_same_root_for_a_fault_with_no_xid() {
    let cluster = Cluster::builder().accounting().start();
    let job = occupy(&cluster, &cluster.n1, &[]);
    cluster.n1.links_down(3, [5]);
    end(&cluster, &job, 1);
    await_comment(&cluster, &job, "gpuvet: hardware on n1");
    let id = job.to_string();
    let root = |options: &[&str]| {
        let command = [&["job", &id, "--json"], options].concat();
        let answer = cluster.gpuvet_on(&cluster.n1, &command).answer();
        ["kind", "code", "gpu", "node"].map(|field| answer["root"][field].clone())
    };
    assert_eq!(root(&["--accounting"]), root(&[]));
}
