//! No fault is lost while the controller is down, frozen or forgetful.

use rig::{Cluster, until};

use crate::*;

/// A call to a controller that does not answer costs the whole of this.
const IMPATIENT: &str = "timeouts.slurm = '1s'";
const PATIENT: &str = "timeouts.slurm = '30s'";

#[test]
fn a_fault_found_while_the_controller_is_down_is_drained_once_it_is_back() {
    let cluster = Cluster::builder().config(IMPATIENT).start();
    cluster.stop_daemon("slurmctld");
    for node in [&cluster.n1, &cluster.n2] {
        node.xid(0, 119);
        assert_has(&cluster.healthcheck(node).stderr, "could not");
    }
    cluster.configure(PATIENT);
    cluster.start_daemon("slurmctld");
    cluster.await_state(&cluster.n2, &["IDLE"]);

    cluster.healthcheck(&cluster.n1);
    cluster.reject(&cluster.n2);
    for node in [&cluster.n1, &cluster.n2] {
        assert_has(&cluster.reason(node), "gpuvet: Xid 119");
    }
    cluster.admit(&cluster.n3);
}

#[test]
fn a_frozen_controller_neither_hangs_a_step_nor_lets_the_next_job_in() {
    let cluster = Cluster::builder().config(IMPATIENT).start();
    let node = &cluster.n1;
    let victim = occupy(&cluster, node, &[]);
    let next = cluster.submit("sh wait.sh", &["-w", "n1", WHOLE_NODE]);

    cluster.with_frozen("slurmctld", || {
        node.xid(0, 79);
        cluster.finish(&victim, 1);
        cluster.await_output(&victim, VERDICT);
        assert_has(&cluster.healthcheck(node).stderr, "did not finish in time");
        cluster.configure(PATIENT);
    });

    cluster.await_state(node, &["DRAIN", "IDLE"]);
    assert_has(&cluster.reason(node), "gpuvet: Xid 79");
    assert!(cluster.runs(&next).is_empty());
}

#[test]
fn a_drain_that_a_restarted_controller_forgot_is_not_taken_for_a_resume() {
    let cluster = Cluster::builder().start();
    let node = &cluster.n1;
    let state = cluster.dir().join("state");
    let state = state.to_str().unwrap();
    let started = || cluster.out(&["sh", "-c", "scontrol show config | grep BOOT_TIME"]);
    // The controller saves its state a moment after each change. Taking that back makes the loss certain.
    cluster.stop_daemon("slurmctld");
    cluster.out(&["cp", "-a", state, "saved"]);
    cluster.start_daemon("slurmctld");

    node.xid(0, 119);
    cluster.healthcheck(node);
    assert!(cluster.drained(node));
    let first_start = started();
    until("the controller has a later start time", || {
        cluster.crash_daemon("slurmctld");
        cluster.out(&["cp", "-aT", "saved", state]);
        cluster.start_daemon("slurmctld");
        started() != first_start
    });
    cluster.await_state(node, &["IDLE"]);

    cluster.reject(node);
    assert_has(&cluster.reason(node), "gpuvet: Xid 119");
}

#[test]
fn when_its_own_drain_fails_slurms_prolog_error_is_known_to_be_gpuvets() {
    let cluster = Cluster::builder().start();
    let slurm_is = |dir: &str| cluster.configure(&format!("paths.slurm-bin-dir = {dir:?}"));
    let job = occupy(&cluster, &cluster.n2, &[]);
    slurm_is("/nonexistent");
    cluster.n1.links_down(0, [0]);
    cluster.n2.links_down(0, [0]);
    cluster.reject(&cluster.n1);
    end(&cluster, &job, 1);
    assert_eq!(cluster.reason(&cluster.n1), "Prolog error");
    assert_eq!(cluster.reason(&cluster.n2), "Epilog error");

    slurm_is("/usr/bin");
    cluster.healthcheck(&cluster.n1);
    assert_has(&cluster.reason(&cluster.n1), "gpuvet: ");
    cluster.n2.heal();
    await_resume(&cluster, &cluster.n2);
}
