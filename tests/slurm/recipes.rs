//! The recipes in `docs/integration.md` and the batch script in `etc/`, run as they are written.

use std::fs;

use rig::{Cluster, JobId, until, write_file, write_script};

use crate::*;

const PAGE: &str = include_str!("../../docs/integration.md");
const RETRY: &str = include_str!("../../etc/retry.sbatch");

/// The page's code block for this file, with the paths in it moved into the cluster's directory.
fn recipe(cluster: &Cluster, file: &str) -> String {
    let heading = format!("\n# {file}\n");
    let block = PAGE.split("```").find(|block| block.contains(&heading));
    let (_language, code) = block.unwrap().split_once('\n').unwrap();
    let dir = cluster.dir().display();
    code.replace("/usr/sbin/", &format!("{dir}/hooks/"))
        .replace("/etc/slurm/", &format!("{dir}/"))
        .replace("/shared/", &format!("{dir}/shared/"))
}

/// Stands in for NHC: runs the checks until one fails, then drains or resumes by NHC's rules.
const NHC: &str = r#"
node=$SLURMD_NODENAME
failed=$(sed -n 's/^ *\* *|| *//p' "$CONFFILE" | while read -r check; do
    eval "$check" >/dev/null </dev/null || { echo "$check"; break; }
done)
reason=$(sinfo -h -n "$node" -o %E)
case ${failed:+failed}/$reason in
    failed/none | failed/NHC:*) scontrol update node="$node" state=drain reason="NHC: $failed" ;;
    failed/*) scontrol update node="$node" state=drain reason="$reason" ;;
    /NHC:*) scontrol update node="$node" state=resume ;;
esac
"#;

#[test]
fn beside_nhc_each_drain_has_one_owner() {
    // Without accounting, Slurm 24.11 keeps a reason after the resume, and NHC would reuse it.
    let cluster = Cluster::builder().accounting().start();
    let (node, work) = (&cluster.n1, cluster.work());
    let checks = recipe(&cluster, "/etc/nhc/nhc.conf") + " * || test ! -e disk-full\n";
    write_file(work.join("nhc.conf"), checks);
    write_script(work.join("nhc"), NHC);
    let nhc = || {
        cluster.out(&["env", "SLURMD_NODENAME=n1", "CONFFILE=nhc.conf", "./nhc"]);
        cluster.drained(node).then(|| cluster.reason(node))
    };
    let fill_disk = || write_file(work.join("disk-full"), "");
    assert_eq!(nhc(), None);

    node.links_down(0, [0]);
    assert_has(&nhc().unwrap(), "gpuvet: ");
    fill_disk();
    assert_has(&nhc().unwrap(), "gpuvet: ");
    node.heal();
    assert_has(&nhc().unwrap(), "NHC: ");

    node.xid(0, 119);
    assert_has(&nhc().unwrap(), "NHC: ");
    fs::remove_file(work.join("disk-full")).unwrap();
    assert_eq!(nhc(), None);
    cluster.reject(node);
    assert_has(&nhc().unwrap(), "gpuvet: Xid 119");
}

#[test]
fn beside_a_sites_own_prolog_and_epilog_both_run_and_each_keeps_its_drains() {
    let cluster = Cluster::builder()
        .slurm_conf("Prolog={dir}/prolog")
        .slurm_conf("Epilog={dir}/epilog")
        .start();
    let work = cluster.work();
    for name in ["prolog", "epilog"] {
        let wrapper = recipe(&cluster, &format!("/etc/slurm/{name}"));
        write_script(cluster.dir().join(name), &wrapper);
        let site = format!("touch {work:?}/{name}.$SLURMD_NODENAME; [ $SLURMD_NODENAME != n3 ]");
        write_script(cluster.dir().join(format!("site-{name}")), &site);
    }
    let has_run = |script: &str| work.join(script).exists();

    let job = occupy(&cluster, &cluster.n1, &[]);
    cluster.n1.links_down(0, [0]);
    end(&cluster, &job, 1);
    assert!(has_run("prolog.n1") && has_run("epilog.n1"));
    assert_has(&cluster.reason(&cluster.n1), "gpuvet: ");

    cluster.n2.links_down(0, [0]);
    cluster.reject(&cluster.n2);
    assert!(!has_run("prolog.n2"));

    cluster.reject(&cluster.n3);
    cluster.healthcheck(&cluster.n3);
    assert!(cluster.drained(&cluster.n3));
    assert_eq!(cluster.reason(&cluster.n3), "Prolog error");
}

/// Drains n1 for a fault that a reboot cures, n2 for a live one and n3 for one that needs service.
fn drain_each_node(cluster: &Cluster) {
    cluster.n1.xid(0, 79);
    cluster.n2.links_down(0, [0]);
    cluster.n3.xid(0, 64);
    for node in cluster.nodes() {
        cluster.healthcheck(node);
    }
    assert_eq!(drained(cluster), [true; 3]);
}

fn reboot_without_a_disk(cluster: &Cluster) {
    for node in cluster.nodes() {
        node.boot();
        for dir in [node.state_dir(), node.root().join("run")] {
            let _ = fs::remove_dir_all(dir);
        }
        cluster.healthcheck(node);
    }
}

#[test]
fn diskless_nodes_with_their_state_on_shared_storage_forget_nothing() {
    let cluster = Cluster::builder().start();
    cluster.configure(&recipe(&cluster, "/etc/gpuvet/gpuvet.toml"));
    drain_each_node(&cluster);
    reboot_without_a_disk(&cluster);
    assert_eq!(drained(&cluster), [false, true, true]);

    cluster.update(&cluster.n3, &["state=resume"]);
    cluster.reject(&cluster.n3);
}

#[test]
fn diskless_nodes_that_lose_their_state_are_never_resumed_on_a_guess() {
    let cluster = Cluster::builder().start();
    drain_each_node(&cluster);
    reboot_without_a_disk(&cluster);
    assert_eq!(drained(&cluster), [true; 3]);

    for node in cluster.nodes() {
        cluster.update(node, &["state=resume"]);
    }
    cluster.admit(&cluster.n1);
    cluster.reject(&cluster.n2);
    cluster.admit(&cluster.n3);
}

#[test]
fn configless_nodes_map_gpus_tell_the_user_drain_and_resume() {
    let cluster = Cluster::builder()
        .configless()
        .timed_health_check()
        .gres_conf("Name=gpu File={dir}/dev/nvidia[4-7]")
        .gres_conf("Name=gpu File={dir}/dev/nvidia[0-3]")
        .start();
    let node = &cluster.n1;
    let job = cluster.start(&["-w", "n1", "--gres=gpu:1"]);
    assert!(cluster.dir().join("spool/n1/conf-cache/gres.conf").exists());
    node.xid(gpu_with_minor(node, 4), 79);

    assert_has(&end(&cluster, &job, 1), VERDICT);
    assert_has(&cluster.reason(node), "gpuvet: Xid 79");
    node.boot();
    cluster.await_state(node, &["IDLE"]);
}

/// Stands in for training: it waits to be told how this attempt ends.
const TRAINER: &str = r#"
attempt=${SLURM_RESTART_COUNT:-0}.$SLURM_STEP_ID
echo $SLURMD_NODENAME >>$SLURM_JOB_ID.runs
until [ -e $SLURM_JOB_ID.$attempt ]; do sleep 0.2; done
exit $(cat $SLURM_JOB_ID.$attempt)
"#;

fn train_with_one_spare(cluster: &Cluster) -> JobId {
    let work = cluster.work();
    write_file(work.join("retry"), RETRY);
    write_script(work.join("train"), TRAINER);
    let sbatch = ["sbatch", "--parsable", "-o", "%j.out", "--nodes=2"];
    let job = ["--gpus-per-node=8", "retry", "./train"];
    JobId(cluster.run_as_user(&[&sbatch[..], &job].concat()).success())
}

#[test]
fn the_retry_script_moves_to_its_spare_and_then_has_the_job_requeued() {
    let cluster = Cluster::builder().accounting().start();
    let job = train_with_one_spare(&cluster);
    let end_attempt =
        |name, status| write_file(cluster.work().join(format!("{job}.{name}")), status);
    for (runs, attempt) in [(1, "0.0"), (2, "0.1")] {
        let node = cluster.await_runs(&job, runs).pop().unwrap();
        cluster.node(&node).xid(0, 79);
        end_attempt(attempt, "1");
    }
    until("the job waits", || cluster.job_state(&job) == "PENDING");
    assert_eq!(cluster.runs(&job), ["n1", "n2"]);

    cluster.n2.boot();
    await_resume(&cluster, &cluster.n2);
    end_attempt("1.0", "0");
    assert_eq!(cluster.await_end(&job), "COMPLETED");
    assert_eq!(
        cluster.runs(&job)[2],
        "n2",
        "it is repaired, so not left out"
    );
    assert_has(&cluster.output(&job), "Trying again without n1.");
}

#[test]
fn the_retry_script_gives_up_on_a_bug() {
    let cluster = Cluster::builder().start();
    let job = train_with_one_spare(&cluster);
    write_file(cluster.work().join(format!("{job}.0.0")), "3");
    assert_eq!(cluster.await_end(&job), "FAILED");
    assert_eq!(cluster.runs(&job).len(), 1);
    assert_has(
        &cluster.out(&["scontrol", "show", "job", &job]),
        "ExitCode=3:0",
    );
}
