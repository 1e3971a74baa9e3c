//! A real job on this node, and the traces that the hooks leave of it.
//!
//! This is the only test that runs in slurmd's own context: with its copy of slurm.conf, its
//! environment and its SELinux domain.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;

use super::controller::NodeRecord;
use super::test::{Fix, Test, Topic, quoted};
use crate::cli::Node;
use crate::hooks::Hook;
use crate::host::Deadline;
use crate::host::store::{Store, history};
use crate::model::{Doubt, JobId, Record, Run};

/// The job waits up to 30 s for the node, and Slurm ends it after a minute.
const SRUN_LIMIT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

pub struct Trial {
    /// The job, or why it did not run.
    job: Result<JobId, String>,
    prolog_ran: bool,
    epilog_ran: bool,
    hooks_were_blind: bool,
    plugin_was_silent: bool,
    selinux_enforces: bool,
}

impl Trial {
    pub fn hooks_that_ran(&self) -> Vec<Hook> {
        let prolog = self.prolog_ran.then_some(Hook::Prolog);
        let epilog = self.epilog_ran.then_some(Hook::Epilog);
        prolog.into_iter().chain(epilog).collect()
    }
}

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

pub fn judge(trial: &Trial, node: &str) -> Test {
    let fail = |message: String, command: &str| {
        let denials = "ausearch -m avc -ts recent | audit2why";
        let command = if trial.selinux_enforces {
            denials
        } else {
            command
        };
        Test::fail(Topic::TestJob, message, Fix::run(command))
    };
    let job = match &trial.job {
        Ok(job) => job,
        Err(why) => {
            let show = format!("scontrol show node {}", quoted(node));
            return fail(format!("the job did not run: {why}"), &show);
        }
    };
    let unseen = match (trial.prolog_ran, trial.epilog_ran) {
        (true, true) => None,
        (true, false) => Some("gpuvet-epilog"),
        (false, true) => Some("gpuvet-prolog"),
        (false, false) => Some("either hook"),
    };

    if let Some(hook) = unseen {
        let message = format!("job {job} ran, but this node's state has no trace of {hook}");
        fail(message, "scontrol reconfigure")
    } else if trial.hooks_were_blind {
        let message = "under slurmd, the hooks cannot read NVML or the kernel log".into();
        fail(message, "journalctl -t gpuvet -n 5")
    } else if trial.plugin_was_silent {
        let message = format!("the plugin did not answer in job {job}; slurmd's log says why");
        fail(message, "systemctl restart slurmd")
    } else {
        let message = format!("slurmd ran the prolog and the epilog for job {job}");
        Test::ok(Topic::TestJob, message)
    }
}

#[cfg(test)]
mod tests {
    use super::super::test::Status;
    use super::*;

    #[test]
    fn a_blind_hook_under_selinux_points_to_the_denials() {
        let trial = Trial {
            job: Ok(JobId(7)),
            prolog_ran: true,
            epilog_ran: true,
            hooks_were_blind: true,
            plugin_was_silent: false,
            selinux_enforces: true,
        };
        assert_eq!(
            judge(&trial, "n1").gist(),
            (Status::Fail, "ausearch -m avc -ts recent | audit2why")
        );
    }
}
