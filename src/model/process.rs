//! The processes on a GPU, and those of them that no job accounts for.

use serde::{Deserialize, Serialize};

use super::{BootId, GpuId, JobId, Process, Uptime};

/// `processes.leftover`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnLeftover {
    #[default]
    Warn,
    Kill,
    Drain,
}

/// A process that has a context on a GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    pub memory_bytes: Option<u64>,
    pub mig_instance: Option<u32>,
    /// `None` if `/proc` does not show it. It speaks of users' running jobs, so no snapshot has it.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

/// What `/proc` says of a process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    /// In clock ticks since the boot.
    pub started: u64,
    /// The file name of its program, which a user chooses.
    pub program: String,
    pub uid: u32,
    /// None of its user ids is a system account's.
    pub is_a_users: bool,
    pub cgroup: Cgroup,
    /// The programs of those of its ancestors that root runs.
    pub started_by: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Cgroup {
    Job(JobId),
    /// Newer releases of Slurm can name a job's cgroup without its number.
    SomeJob,
    Service,
    #[default]
    Other,
}

/// One process on one GPU, remembered for as long as NVML lists it there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftover {
    pub gpu: GpuId,
    pub boot: BootId,
    pub pid: u32,
    pub memory_bytes: Option<u64>,
    pub owner: Option<Owner>,
    pub left_by: Option<JobId>,
    pub standing: Standing,
    /// The latest job that has been told of it.
    pub told: Option<JobId>,
}

/// The part of an [`Origin`] that must outlast the process's entry in `/proc`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub started: u64,
    pub program: String,
    pub uid: u32,
    pub is_a_users: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// It was first seen while the node's runs were in doubt.
    Unexplained,
    Suspected,
    /// It is no running job's. Only from here on may it be killed, or drain the node.
    Confirmed,
    /// At this time, on the real clock.
    Killed(Uptime),
    WillNotDie,
}

impl Leftover {
    /// A process that is being torn down can leave `/proc` before it leaves the GPU.
    pub fn is(&self, gpu: &GpuId, process: &GpuProcess, boot: &BootId) -> bool {
        let started = self.owner.as_ref().map(|owner| owner.started);
        let origin = process.origin.as_ref();
        (self.pid, &self.boot) == (process.pid, boot)
            && self.gpu.is(gpu)
            && origin.is_none_or(|origin| Some(origin.started) == started)
    }

    pub fn is_confirmed(&self) -> bool {
        !matches!(self.standing, Standing::Unexplained | Standing::Suspected)
    }

    /// `None` unless an ordinary user owns it.
    pub fn killable(&self) -> Option<Process> {
        let owner = self.owner.as_ref().filter(|owner| owner.is_a_users)?;
        Some(Process {
            pid: self.pid,
            started: owner.started,
        })
    }

    /// "70.0 GiB", in the units of `nvidia-smi`.
    pub fn memory(&self) -> Option<String> {
        const MIB: u64 = 1 << 20;
        Some(match self.memory_bytes? / MIB {
            mib @ ..1024 => format!("{mib} MiB"),
            mib => format!("{:.1} GiB", mib as f64 / 1024.0),
        })
    }

    /// For administrators only: "pid 812 (python, uid 1000) with 70.0 GiB, left by job 88123".
    pub fn describe(&self) -> String {
        let owner = self.owner.as_ref();
        let parts = [
            Some(format!("pid {}", self.pid)),
            owner.map(|owner| format!(" ({}, uid {})", owner.program, owner.uid)),
            self.memory().map(|memory| format!(" with {memory}")),
            self.left_by.map(|job| format!(", left by job {job}")),
        ];
        parts.into_iter().flatten().collect()
    }
}
