//! Leftover processes and site checks.

use std::fs;

use rig::{Cluster, sim, until, until_some, write_file};

use crate::*;

#[test]
fn a_job_is_told_of_a_leftover_and_a_failing_site_check_sends_the_next_elsewhere() {
    let cluster = Cluster::builder()
        .config("processes.leftover = 'drain'")
        .start();
    let n1 = &cluster.n1;
    cluster.healthcheck(n1);

    // Only Slurm knows of this process's job: the node has forgotten it, and its /proc does not show it.
    let script = "echo $$ >pid; sh wait.sh";
    let job = cluster.start_script(script, &["-w", "n1", "--gres=gpu:1"]);
    let pid: u32 = until_some("the job has given its pid", || {
        let text = fs::read_to_string(cluster.work().join("pid")).ok()?;
        text.trim().parse().ok()
    });
    fs::remove_dir_all(n1.state_dir()).unwrap();
    let _ = fs::remove_file(n1.root().join("run/gpuvet/state.json"));
    n1.edit(|scenario| scenario.gpus[0].processes.push(sim::Process::new(pid)));
    cluster.healthcheck(n1);
    assert!(!cluster.drained(n1));
    assert_has(&cluster.gpuvet_on(n1, &["check"]).stdout, "leftover");

    cluster.configure("processes.leftover = 'warn'");
    end(&cluster, &job, 0);
    n1.edit(|scenario| scenario.gpus[0].processes = vec![sim::Process::new(77)]);
    let next = end(&cluster, &occupy(&cluster, n1, &[]), 0);
    assert_has(&next, "gpuvet: n1 GPU0 had a leftover process");

    let down = cluster.dir().join("down");
    let body = format!(
        "[ $SLURMD_NODENAME = n2 ] && [ -e {down:?} ] || exit 0; echo '\"ib0\" : down [7]'; exit 2"
    );
    let check = n1.script("ib", &body);
    write_file(&down, "");
    cluster.configure(&format!("checks.site.ib.command = [{check:?}]"));
    cluster.reject(&cluster.n2);
    until("the reason is the check's", || {
        cluster
            .reason(&cluster.n2)
            .contains("site ib: \"ib0\" : down [7]")
    });
    fs::remove_file(down).unwrap();
    await_resume(&cluster, &cluster.n2);
}
