//! Runs a real job on this node, and looks for the traces that the hooks leave of it.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;

use crate::cli::Node;
use crate::host::Deadline;
use crate::host::store::{Store, history};
use crate::model::{Doubt, JobId, Record, Run};
use crate::policy::doctor::controller::NodeRecord;
use crate::policy::doctor::test_job::Trial;

/// The job waits up to 30 s for the node, and Slurm ends it after a minute.
const SRUN_LIMIT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

pub fn run(node: &Node, record: &NodeRecord, has_plugin: bool, options: &[String]) -> Trial {
    let began = Timestamp::now();
    let ended = submit(node, record, has_plugin, options);
    let job = ended.as_ref().ok().map(|(job, _)| *job);
    let run = job.and_then(|job| await_epilog(node, job, began));
    let selinux = fs::read_to_string(node.config.paths.on_host("sys/fs/selinux/enforce"));
    Trial {
        prolog_ran: (run.as_ref()).is_some_and(|run| run.doubt != Some(Doubt::NoStart)),
        epilog_ran: run.is_some_and(|run| run.ended.is_some()),
        hooks_were_blind: Store::new(&node.config.paths).read().blind,
        plugin_was_silent: has_plugin
            && matches!(&ended, Ok((_, said)) if !said.contains("gpuvet: ")),
        selinux_enforces: selinux.is_ok_and(|mode| mode.trim() == "1"),
        job: ended.map(|(job, _)| job).map_err(|why| why.to_string()),
    }
}

/// Returns the job, and what it printed on standard error.
fn submit(
    node: &Node,
    record: &NodeRecord,
    has_plugin: bool,
    options: &[String],
) -> anyhow::Result<(JobId, String)> {
    let stderr = tempfile::NamedTempFile::new()?;
    let to_file = format!("--error={}", stderr.path().display());
    let mut arguments = vec!["--job-name=gpuvet-doctor", "--immediate=30", "--time=1"];
    arguments.extend([
        "--nodelist",
        &node.name,
        "--ntasks=1",
        "--chdir=/",
        &to_file,
    ]);
    let partitions = record.partitions.join(",");
    if !partitions.is_empty() {
        arguments.extend(["--partition", &partitions]);
    }
    arguments.extend((record.gpus > 0).then_some("--gres=gpu:1"));
    arguments.extend(has_plugin.then_some("--gpuvet=report"));
    // Of two options with one name the later wins, so these can replace ours.
    arguments.extend(options.iter().map(String::as_str));
    arguments.extend(["/usr/bin/printenv", "SLURM_JOB_ID"]);

    node.slurm.allow(SRUN_LIMIT);
    let printed = node.slurm.run("srun", &arguments)?;
    // A site's TaskProlog can print too.
    let job = printed
        .lines()
        .rev()
        .find_map(|line| line.trim().parse().ok());
    let job = job.ok_or_else(|| anyhow::anyhow!("the job did not print its id"))?;
    Ok((job, fs::read_to_string(stderr.path())?))
}

/// The job's run, once it is closed or Slurm has finished with the job.
fn await_epilog(node: &Node, job: JobId, since: Timestamp) -> Option<Run> {
    let timeouts = &node.config.timeouts;
    let deadline = Deadline::after(timeouts.probe.saturating_add(timeouts.slurm));
    node.slurm.allow(deadline.remaining());
    let mut latest = None;
    loop {
        // Asked first: a job that has left the node has had its epilog.
        let queued = node.slurm.queued_job(&job.to_string()).ok().flatten();
        let is_there = queued.is_some_and(|job| ["RUNNING", "COMPLETING"].contains(&&*job.state));

        let mut store = Store::new(&node.config.paths);
        let is_this_run = |run: &&Run| run.job == job && run.began.wall >= since;
        let saved = store.read().runs.iter().find(is_this_run).cloned();
        latest = saved.or_else(|| in_history(&store, job, since)).or(latest);

        let has_ended = latest.as_ref().is_some_and(|run| run.ended.is_some());
        if has_ended || !is_there || !deadline.sleep_if_time_left(POLL) {
            return latest;
        }
    }
}

/// On a busy node, the next job's prolog moves ours out of the state.
fn in_history(store: &Store, job: JobId, since: Timestamp) -> Option<Run> {
    let entries = store
        .dirs()
        .map(|dir| history::runs(dir).unwrap_or_default());
    entries
        .into_iter()
        .flatten()
        .find_map(|entry| match entry.record {
            Record::RunEnded { run, .. } if run.job == job && entry.time >= since => Some(run),
            _ => None,
        })
}
