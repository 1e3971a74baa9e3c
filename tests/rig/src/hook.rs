//! Running the hooks as slurmd does, with no Slurm behind them.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use crate::{Node, Outcome, built, run};

/// One of the programs that slurmd starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Prolog,
    Epilog,
    Healthcheck,
}

impl Hook {
    pub(crate) const ALL: [Self; 3] = [Self::Prolog, Self::Epilog, Self::Healthcheck];

    /// The program's file name.
    pub fn program(self) -> &'static str {
        match self {
            Self::Prolog => "gpuvet-prolog",
            Self::Epilog => "gpuvet-epilog",
            Self::Healthcheck => "gpuvet-healthcheck",
        }
    }
}

/// A job, as slurmd describes it to a prolog and an epilog.
#[derive(Clone, Debug)]
pub struct Job {
    variables: BTreeMap<String, String>,
    exit_status: u8,
    signal: u8,
}

impl Job {
    /// The first run of a one-node job that has GPUs 0 to 3, and that ends well.
    pub fn new(id: u32) -> Self {
        Self {
            variables: BTreeMap::new(),
            exit_status: 0,
            signal: 0,
        }
        .env("SLURM_JOB_ID", id)
        .env("SLURM_JOBID", id)
        .env("SLURM_CLUSTER_NAME", "test")
        .env("SLURM_JOB_PARTITION", "main")
        .env("SLURM_JOB_NUM_NODES", 1)
        .user(1000)
        .restarts(0)
        .gpus("0,1,2,3")
    }

    /// The job's positions in the node's GRES list, such as `4,5`. Empty for a job without GPUs.
    #[must_use]
    pub fn gpus(self, list: &str) -> Self {
        self.env("SLURM_JOB_GPUS", list)
            .env("CUDA_VISIBLE_DEVICES", list)
    }

    /// The job's owner.
    #[must_use]
    pub fn user(self, uid: u32) -> Self {
        self.env("SLURM_JOB_UID", uid)
            .env("SLURM_JOB_GID", uid)
            .env("SLURM_JOB_USER", format!("user{uid}"))
    }

    /// How often the job has been requeued.
    #[must_use]
    pub fn restarts(self, count: u32) -> Self {
        self.env("SLURM_JOB_RESTART_COUNT", count)
    }

    /// The status that the job's script exits with. Only the epilog learns it.
    #[must_use]
    pub fn exit(self, exit_status: u8) -> Self {
        Self {
            exit_status,
            ..self
        }
    }

    /// The signal that the job's script dies of. Only the epilog learns it.
    #[must_use]
    pub fn killed_by(self, signal: u8) -> Self {
        Self { signal, ..self }
    }

    /// Sets any variable. An empty value unsets it.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.to_owned(), value.to_string());
        self
    }
}

impl Node {
    /// A hook with slurmd's environment, not yet started. The health check is not told of `job`.
    pub fn hook(&self, hook: Hook, job: &Job) -> Command {
        let mut command = Command::new(built(hook.program()));
        command
            .stdin(Stdio::null())
            .env_clear()
            .env("SLURMD_NODENAME", self.name())
            .env("GPUVET_CONFIG", self.config());
        let wait_status = u16::from_be_bytes([job.exit_status, job.signal]);
        match hook {
            Hook::Healthcheck => return command,
            Hook::Prolog => command.env("SLURM_SCRIPT_CONTEXT", "prolog_slurmd"),
            Hook::Epilog => command
                .env("SLURM_SCRIPT_CONTEXT", "epilog_slurmd")
                .env("SLURM_JOB_EXIT_CODE", wait_status.to_string())
                .env(
                    "SLURM_JOB_EXIT_CODE2",
                    format!("{}:{}", job.exit_status, job.signal),
                )
                .env("SLURM_JOB_DERIVED_EC", "0"),
        };
        command
            .env("SLURM_CONF", self.site.slurm_conf())
            .env("SLURM_NODELIST", self.name());
        for (name, value) in &job.variables {
            match value.as_str() {
                "" => command.env_remove(name),
                value => command.env(name, value),
            };
        }
        command
    }

    /// Runs the prolog.
    #[track_caller]
    pub fn prolog(&self, job: &Job) -> Outcome {
        run(&mut self.hook(Hook::Prolog, job))
    }

    /// Runs the epilog.
    #[track_caller]
    pub fn epilog(&self, job: &Job) -> Outcome {
        run(&mut self.hook(Hook::Epilog, job))
    }

    /// Runs the health check. On a cluster's node, use [`crate::Cluster::healthcheck`].
    #[track_caller]
    pub fn healthcheck(&self) -> Outcome {
        run(&mut self.hook(Hook::Healthcheck, &Job::new(0)))
    }

    /// A whole job: a prolog that must pass, a minute, `during`, and then the epilog.
    #[track_caller]
    pub fn run_job(&self, job: &Job, during: impl FnOnce()) -> Outcome {
        self.prolog(job).success();
        self.later(60);
        during();
        self.later(2);
        self.epilog(job)
    }
}
