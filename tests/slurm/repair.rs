//! Resets and reboots, by hand and by the health check.

use std::path::PathBuf;

use rig::{Cluster, Node, until, write_file};

use crate::*;

/// Gives a node a reset that heals it, and a verification that runs `verify` in the work directory.
fn equip(cluster: &Cluster, node: &Node, allow: &str, verify: &str) {
    let reset = node.reset_command();
    let verify = node.script("verify", &format!("cd {:?}; {verify}", cluster.work()));
    cluster.configure(&format!(
        "repair = {{ allow = {allow:?}, reset-command = [{reset:?}], verify-command = [{verify:?}] }}"
    ));
}

/// Writes `{dir}/reboot`, and returns the file that appears when Slurm runs it.
fn reboot_program(cluster: &Cluster) -> PathBuf {
    let asked = cluster.work().join("reboot-asked");
    rig::write_script(cluster.dir().join("reboot"), &format!("touch {asked:?}"));
    asked
}

#[test]
fn a_pending_remap_is_reset_verified_and_resumed_once_the_node_is_empty() {
    let cluster = Cluster::builder().timed_health_check().start();
    let (node, work) = (&cluster.n1, cluster.work());
    let verify = "touch verifying; until [ -e verified ]; do sleep 0.1; done";
    equip(&cluster, node, "reset", verify);
    let job = cluster.start(&["-w", "n1", "--gres=gpu:1"]);
    node.remap_pending(3);
    until("n1 is draining", || cluster.drained(node));
    cluster.healthcheck(node);
    assert_eq!(node.resets(), 0);

    cluster.finish(&job, 0);
    until("the verification runs", || work.join("verifying").exists());
    // The repair is on its own: it neither holds slurmd's start up nor ends with slurmd.
    cluster.stop_daemon("n1");
    cluster.start_daemon("n1");
    let probes = node.probes();
    cluster.healthcheck(node);
    assert_eq!(node.probes(), probes);
    assert!(cluster.drained(node));

    write_file(work.join("verified"), "");
    cluster.await_state(node, &["IDLE"]);
    assert_eq!(node.resets(), 1);
    cluster.admit(node);
}

#[test]
fn by_hand_it_rehearses_refuses_while_a_job_is_there_even_suspended_and_then_repairs() {
    // A watcher would drain the node, which the dry run must be seen not to do.
    let cluster = Cluster::builder().config("jobs.watch = false").start();
    let node = &cluster.n1;
    equip(&cluster, node, "none", "touch verified");
    let job = cluster.start(&["-w", "n1", "--gres=gpu:1"]);
    node.xid(2, 119);

    let rehearsal = cluster.gpuvet_on(node, &["repair", "--dry-run"]).success();
    assert_has(&rehearsal, "would run");
    assert_has(&rehearsal, &format!("still has jobs: {job}"));
    assert!(!cluster.drained(node));

    cluster.out(&["scontrol", "suspend", &job]);
    let refusal = cluster.gpuvet_on(node, &["repair"]);
    assert_eq!(refusal.code, 2);
    assert_has(&refusal.stderr, &format!("still has jobs: {job}"));

    cluster.out(&["scancel", &job]);
    cluster.await_end(&job);
    cluster.healthcheck(node);
    assert_eq!(node.resets(), 0);

    let repair = cluster.gpuvet_on(node, &["repair"]);
    assert_has(&repair.stderr, "probing the GPUs after the reset");
    assert_has(&repair.success(), "no holds");
    assert!(cluster.work().join("verified").exists());
    assert_eq!(node.resets(), 1);
    cluster.admit(node);
}

#[test]
fn a_failed_verification_calls_for_a_person() {
    let cluster = Cluster::builder().start();
    let node = &cluster.n1;
    equip(&cluster, node, "reset", "echo bandwidth too low; exit 1");
    node.remap_pending(0);
    cluster.healthcheck(node);
    until("the repair has failed", || {
        cluster.reason(node).contains("failed verification")
    });

    cluster.healthcheck(node);
    assert_has(&cluster.reason(node), "needs service");
    assert_has(&node.run(&["history"]).stdout, "bandwidth too low");
    assert_eq!(node.resets(), 1);
}

#[test]
fn a_reset_waits_for_drain_command_to_collect_its_evidence() {
    let cluster = Cluster::builder().start();
    let (node, work) = (&cluster.n1, cluster.work());
    equip(&cluster, node, "none", "true");
    let body =
        format!("cd {work:?}; until grep -qs waiting progress; do sleep 0.1; done; ls ../n1 >seen");
    let collector = node.script("collect", &body);
    cluster.configure(&format!("drain.command = [{collector:?}]"));
    node.remap_pending(0);

    cluster.out(&["sh", "-c", "gpuvet repair --node n1 2>progress"]);
    assert_lacks(&cluster.out(&["cat", "seen"]), "resets");
    assert_eq!(node.resets(), 1);
}

#[test]
fn nothing_is_repaired_under_a_foreign_drain_or_while_too_many_nodes_are_out() {
    let cluster = Cluster::builder().config("drain.budget = 1").start();
    let node = &cluster.n1;
    equip(&cluster, node, "reset", "true");
    cluster.update(node, &["state=drain", "reason=fan swap"]);
    node.remap_pending(0);
    cluster.healthcheck(node);

    cluster.n2.xid(0, 64);
    cluster.healthcheck(&cluster.n2);
    cluster.update(node, &["state=resume"]);
    assert_has(&cluster.healthcheck(node).stderr, "no repair yet");
    assert_eq!(node.resets(), 0);

    cluster.gpuvet_on(&cluster.n2, &["clear"]).success();
    await_resume(&cluster, &cluster.n2);
    await_resume(&cluster, node);
    assert_eq!(node.resets(), 1);
}

#[test]
fn when_a_reset_does_not_help_the_node_is_rebooted_and_verified_before_it_resumes() {
    let cluster = Cluster::builder()
        .timed_health_check()
        .slurm_conf("RebootProgram={dir}/reboot")
        .start();
    let (node, work) = (&cluster.n1, cluster.work());
    let asked = reboot_program(&cluster);
    let verify = "touch verifying; until [ -e verified ]; do sleep 0.1; done";
    equip(&cluster, node, "reboot", verify);
    cluster.configure("repair.reset-command = ['/bin/true']");
    node.links_down(1, [4]);

    until(
        "the links have had time to train, and Slurm reboots the node",
        || {
            node.later(60);
            asked.exists()
        },
    );
    assert_has(&cluster.reason(node), "needs reboot");
    node.heal();
    cluster.reboot(node);

    until("the verification runs", || work.join("verifying").exists());
    cluster.await_state(node, &["DRAIN", "IDLE"]);
    write_file(work.join("verified"), "");
    cluster.await_state(node, &["IDLE"]);
    cluster.admit(node);
    assert_has(&node.run(&["history"]).stdout, "reboot repaired the node");
}

#[test]
fn a_fault_that_outlasts_a_reboot_calls_for_a_person() {
    let cluster = Cluster::builder()
        .slurm_conf("RebootProgram={dir}/reboot")
        .start();
    let (node, asked) = (&cluster.n1, reboot_program(&cluster));
    node.unplug(7);
    node.configure("expect.gpus = 8");

    let repair = cluster.gpuvet_on(node, &["repair"]);
    assert_has(&repair.success(), "the reboot is under way");
    until("Slurm reboots the node", || asked.exists());
    cluster.reboot(node);

    until("the repair has failed", || {
        cluster.healthcheck(node);
        cluster.reason(node).contains("needs service")
    });
    assert!(cluster.drained(node));
}

#[test]
fn where_slurm_cannot_reboot_it_says_so_and_a_persons_reboot_ends_the_hold() {
    let cluster = Cluster::builder().start();
    let node = &cluster.n1;
    node.xid(0, 79);
    let refusal = cluster.gpuvet_on(node, &["repair"]);
    assert_eq!(refusal.code, 2, "{refusal}");
    assert_has(&refusal.stderr, "RebootProgram");

    node.boot();
    await_resume(&cluster, node);
}

#[test]
fn a_node_that_a_person_kept_off_until_slurm_set_it_down_comes_back() {
    let cluster = Cluster::builder().slurm_conf("SlurmdTimeout=10").start();
    let node = &cluster.n1;
    node.xid(0, 79);
    cluster.healthcheck(node);
    cluster.stop_daemon("n1");
    cluster.await_state(node, &["DOWN", "DRAIN", "NOT_RESPONDING"]);

    node.boot();
    cluster.start_daemon("n1");
    await_resume(&cluster, node);
}
