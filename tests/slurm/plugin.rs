//! The plugin inside srun, sbatch, salloc and slurmstepd.

use std::fs;

use rig::{Cluster, JobId, write_file, write_script};

use crate::*;

#[test]
fn srun_sbatch_and_salloc_list_the_options_and_refuse_a_wrong_value() {
    let cluster = Cluster::builder().start();
    write_script(cluster.work().join("job.sh"), "true");
    for command in ["srun", "sbatch", "salloc"] {
        let help = cluster.out(&[command, "--help"]);
        assert_has(&help, "--gpuvet=MODE");
        assert_has(&help, "--gpuvet-requeue");

        let refusal = cluster.run(&[command, "--gpuvet=off", "./job.sh"]);
        assert_ne!(refusal.code, 0);
        assert_has(&refusal.stderr, "takes quiet, report or strict");
    }
}

#[test]
fn a_mode_can_be_chosen_on_each_command_and_on_an_sbatch_line() {
    const REPORT: &str = "no GPU error has touched this job";
    let cluster = Cluster::builder().start();
    let said = |args: &[&str]| {
        let outcome = cluster.run_as_user(args);
        outcome.success() + &outcome.stderr
    };

    let report = said(&["srun", "--gres=gpu:2", "-n4", "--gpuvet=report", "true"]);
    assert_eq!(report.matches("18 NVLinks to switches").count(), 2);
    assert_eq!(report.matches(REPORT).count(), 1, "{report}");

    let salloc = ["salloc", "--gres=gpu:1", "--gpuvet=report", "srun"];
    assert_has(&said(&[&salloc[..], &["true"]].concat()), REPORT);
    let overridden = said(&[&salloc[..], &["--gpuvet=quiet", "true"]].concat());
    assert_lacks(&overridden, "gpuvet");

    let script = "#!/bin/sh\n#SBATCH --gpuvet=report --gres=gpu:1 -o %j.out\nsrun true\n";
    write_file(cluster.work().join("job.sh"), script);
    let from_line = JobId(said(&["sbatch", "--parsable", "job.sh"]));
    let bare = ["--gres=gpu:1", "--gpuvet=report", "--export=NONE"];
    let without_environment = cluster.submit("true", &bare);
    for (job, steps) in [(from_line, 2), (without_environment, 1)] {
        assert_eq!(cluster.await_end(&job), "COMPLETED");
        assert_eq!(cluster.output(&job).matches(REPORT).count(), steps);
    }
}

#[test]
fn quiet_prints_nothing_and_weakens_no_check() {
    // A watcher warns even a quiet job.
    let cluster = Cluster::builder().config("jobs.watch = false").start();
    let job = occupy(&cluster, &cluster.n1, &["--gpuvet=quiet"]);
    cluster.n1.xid(0, 79);
    assert_eq!(end(&cluster, &job, 1), "");
    assert!(cluster.drained(&cluster.n1));
}

#[test]
fn a_retry_inside_one_allocation_is_warned_or_under_strict_refused() {
    let cluster = Cluster::builder().start();
    let script = "srun sh wait.sh
        sinfo -h -n n1 -o state=%T
        srun --gpuvet=strict echo strict ran; echo status=$?
        srun echo plain ran
        srun --gpuvet=strict --gres=gpu:1 echo good GPU ran";
    let job = cluster.start_script(script, &["-w", "n1", WHOLE_NODE]);
    cluster.n1.xid(gpu_with_minor(&cluster.n1, 5), 79);

    let output = end(&cluster, &job, 1);
    assert_eq!(output.matches(VERDICT).count(), 1, "{output}");
    assert_has(&output, "state=draining");
    assert_lacks(&output, "strict ran");
    for part in ["is refused", "status=75", "is likely to fail", "plain ran"] {
        assert_has(&output, part);
    }
    assert_has(&output, "good GPU ran");
}

#[test]
fn a_missing_crashing_or_hanging_helper_fails_no_step_and_the_epilog_still_drains() {
    let cluster = Cluster::builder()
        .plugin_option("gpuvet={dir}/helper")
        .start();
    let helper = cluster.dir().join("helper");
    for (body, logged) in [
        (None, "could not be run"),
        (Some("kill -SEGV $$"), "SIGSEGV"),
        (Some("exec sleep 600"), "was killed after"),
    ] {
        body.inspect(|body| write_script(&helper, body));
        let outcome = cluster.run(&["srun", "-w", "n1", "--gpuvet=strict", "echo", "ran"]);
        assert_eq!(outcome.success(), "ran");
        assert_lacks(&outcome.stderr, "gpuvet");
        assert_has(&cluster.log("n1"), logged);
    }

    fs::remove_file(helper).unwrap();
    let job = occupy(&cluster, &cluster.n1, &[]);
    cluster.n1.xid(0, 79);
    end(&cluster, &job, 1);
    assert_has(&cluster.reason(&cluster.n1), "Xid 79");
}

/// Submits as an ordinary user, with a umask that must not reach root's files.
#[test]
fn it_works_for_an_ordinary_user() {
    let cluster = Cluster::builder().start();
    let submit = "umask 0; sbatch --parsable -o %j.out -w n1 --gres=gpu:1 --wrap 'srun sh wait.sh'";
    let job = JobId(cluster.run_as_user(&["sh", "-c", submit]).success());
    cluster.await_runs(&job, 1);
    cluster.n1.xid(gpu_with_minor(&cluster.n1, 0), 48);

    let output = end(&cluster, &job, 1);
    assert_has(&output, VERDICT);
    assert_has(&output, "New jobs will avoid n1");
    assert_has(&cluster.reason(&cluster.n1), "gpuvet: Xid 48");
    let state = cluster.n1.state_dir();
    let exposed = cluster.out(&["find", state.to_str().unwrap(), "-perm", "/077"]);
    assert_eq!(exposed, "");
}

#[test]
fn the_programs_and_the_plugin_can_be_replaced_under_a_running_job() {
    let cluster = Cluster::builder().start();
    let script = "srun sh wait.sh; srun --gpuvet=strict true";
    let job = cluster.start_script(script, &["-w", "n1", WHOLE_NODE]);
    cluster.reinstall();
    cluster.n1.xid(0, 79);

    let output = end(&cluster, &job, 1);
    assert_has(&output, VERDICT);
    assert_has(&output, "is refused");
    assert_eq!(cluster.n1.ask(&["job", &job])["cause"], "hardware");
    cluster.admit(&cluster.n2);
}
