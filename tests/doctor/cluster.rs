//! The doctor and its test job on a real Slurm.

use std::fs;

use rig::{Answer, Cluster, write_file, write_script};

use crate::result;

fn doctor(cluster: &Cluster, arguments: &[&str]) -> Answer {
    let command = ["gpuvet", "doctor", "--json", "--node", "n2"];
    cluster.run(&[&command, arguments].concat()).answer()
}

#[track_caller]
fn assert_status(answer: &Answer, status: &str, tests: &[&str]) {
    for test in tests {
        assert_eq!(result(answer, test)["status"], status, "{test}: {answer}");
    }
}

#[test]
fn the_test_job_proves_what_slurmd_really_runs() {
    let cluster = Cluster::builder()
        .accounting()
        .slurm_conf("HealthCheckProgram={dir}/hooks/gpuvet-healthcheck")
        .slurm_conf("HealthCheckInterval=300")
        .start();
    let answer = doctor(&cluster, &["--test-job"]);
    let of_slurm = [
        "slurm",
        "prolog",
        "epilog",
        "health-check",
        "prolog-flags",
        "plugin",
        "gres",
        "accounting",
        "test-job",
    ];
    assert_status(&answer, "ok", &of_slurm);
    assert_eq!((answer.code, answer.text("/verdict")), (0, "protected"));

    let refused = doctor(&cluster, &["--test-job", "--", "--partition=nowhere"]);
    assert_status(&refused, "fail", &["test-job"]);

    // A script that names the hook but never reaches it fails, on the job's evidence.
    for hook in ["gpuvet-epilog", "gpuvet-prolog"] {
        let script = cluster.dir().join("hooks").join(hook);
        let working = fs::read_to_string(&script).unwrap();
        write_script(&script, &format!("exit 0\n{hook}"));
        assert_eq!(doctor(&cluster, &[]).code, 0);
        let answer = doctor(&cluster, &["--test-job"]);
        let message = result(&answer, "test-job")["message"].to_string();
        assert!(answer.code == 1 && message.contains(hook), "{answer}");
        write_script(&script, &working);
    }

    // One that hides its call passes, on that evidence alone.
    let prolog = cluster.dir().join("hooks/gpuvet-prolog");
    let hidden = prolog.with_file_name("inner");
    fs::rename(&prolog, &hidden).unwrap();
    write_script(&prolog, &format!("exec {hidden:?}"));
    fs::rename(&prolog, prolog.with_file_name("outer")).unwrap();
    std::os::unix::fs::symlink("outer", &prolog).unwrap();
    assert_status(&doctor(&cluster, &[]), "fail", &["prolog"]);
    assert_status(
        &doctor(&cluster, &["--test-job"]),
        "ok",
        &["prolog", "test-job"],
    );

    cluster.stop_daemon("slurmdbd");
    assert_status(&doctor(&cluster, &[]), "fail", &["accounting"]);
}

#[test]
fn slurm_accepts_the_lines_that_it_prints() {
    let cluster = Cluster::builder()
        .slurm_conf("PrologFlags=Alloc")
        .slurm_conf("Epilog=/bin/true")
        .without_plugin()
        .start();
    let before = doctor(&cluster, &[]);
    assert_status(&before, "fail", &["epilog"]);
    assert_status(
        &before,
        "warn",
        &["health-check", "prolog-flags", "plugin", "accounting"],
    );

    let fix = |test, part| result(&before, test)["fix"][part].as_str().unwrap();
    write_file(
        fix("plugin", "place"),
        format!("{}\n", fix("plugin", "line")),
    );
    let slurm_conf = cluster.dir().join("etc/slurm.conf");
    let settings = fs::read_to_string(&slurm_conf).unwrap();
    let fixed = settings.replace("PrologFlags=Alloc", fix("prolog-flags", "line"));
    write_file(slurm_conf, fixed);
    cluster.stop_daemon("slurmctld");
    cluster.start_daemon("slurmctld");
    assert_status(&doctor(&cluster, &[]), "ok", &["prolog-flags", "plugin"]);

    write_file(cluster.dir().join("bin/libgpuvet.so"), "not a library");
    assert_status(&doctor(&cluster, &[]), "fail", &["plugin"]);
}
