//! Tells which of the processes on the GPUs no job accounts for, and how sure that is.
//!
//! A wrong answer kills somebody's work, so whatever could be a running job's is only suspected.

use super::attribution::allocate;
use super::runs::Trigger;
use crate::model::{
    Allocation, BootId, Cgroup, Gpu, GpuProcess, Job, JobId, KnownGpu, Leftover, Origin, Owner,
    Probe, Run, Share, Standing, State,
};

const MPS_SERVER: &str = "nvidia-cuda-mps";
const DAEMONS: [&str; 7] = [
    "X",
    "Xorg",
    "Xwayland",
    "gnome-shell",
    "nvidia-persistenced",
    "nv-hostengine",
    "dcgm-exporter",
];

/// What it would take to be sure that a process is no running job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    /// The node's own records say so. They serve unless Slurm contradicts them.
    Records,
    /// Slurm must say that it runs no job here that the records lack.
    Slurm,
    Impossible,
}

/// The node's jobs, as one hook finds them.
pub struct Scene<'a> {
    state: &'a State,
    probe: &'a Probe,
    boot: &'a BootId,
    /// The runs that may have processes now.
    running: Vec<&'a Run>,
    /// Their runs are open, but the starting job has been given their GPUs.
    dismissed: Vec<JobId>,
    starting: Option<JobId>,
    ending: Option<JobId>,
    /// The GPUs of the job that starts or ends.
    handed_over: Allocation,
}

impl<'a> Scene<'a> {
    pub fn new(state: &'a State, probe: &'a Probe, boot: &'a BootId, trigger: &Trigger) -> Self {
        let is_open =
            |run: &&Run| run.ended.is_none() && run.rejection.is_none() && run.began.boot == *boot;
        let mut running: Vec<&Run> = state.runs.iter().filter(is_open).collect();
        let (mut starting, mut ending) = (None, None);
        let handed_over = match trigger {
            Trigger::JobStarts(job) => {
                running.retain(|run| run.job != job.id || run.restarts == job.restarts);
                starting = Some(job.id);
                gpus_for(job, state, probe)
            }
            Trigger::JobEnds(job) => {
                running.retain(|run| run.job != job.id);
                ending = Some(job.id);
                let mut runs = state.runs.iter().rev();
                let run = runs.find(|run| run.job == job.id && run.ended.is_none());
                run.map_or(Allocation::Unmapped, |run| run.allocation.clone())
            }
            Trigger::NoJob => Allocation::Gpus(Vec::new()),
        };
        Self {
            state,
            probe,
            boot,
            running,
            dismissed: Vec::new(),
            starting,
            ending,
            handed_over,
        }
    }

    /// Whether an open run has one of the starting job's whole GPUs, and a process is on it.
    pub fn has_a_rival(&self) -> bool {
        self.running.iter().any(|run| self.is_a_rival(run))
    }

    /// For when Slurm gives a GPU to one job at a time, so that those runs have only lost their epilogs.
    pub fn dismiss_rivals(&mut self) {
        let running = self.running.iter().copied();
        let (rivals, others): (Vec<&Run>, _) = running.partition(|run| self.is_a_rival(run));
        self.dismissed = rivals.iter().map(|run| run.job).collect();
        self.running = others;
    }

    fn is_a_rival(&self, run: &Run) -> bool {
        let names = |allocation: &Allocation, gpu: &Gpu| match allocation {
            Allocation::Gpus(shares) => shares.iter().any(|share| share.gpu.is(&gpu.id)),
            Allocation::WholeNode | Allocation::Unmapped => false,
        };
        let is_contested = |(gpu, _): (&Gpu, _)| {
            !gpu.has_mig() && names(&self.handed_over, gpu) && names(&run.allocation, gpu)
        };
        self.starting.is_some_and(|job| job != run.job) && self.listed().any(is_contested)
    }

    /// Whether the node's records have every one of these jobs, which Slurm says that it runs here.
    pub fn knows_all(&self, jobs: &[JobId]) -> bool {
        let is_recorded = |job: JobId| {
            self.state.runs.iter().any(|run| run.job == job) && !self.dismissed.contains(&job)
        };
        jobs.iter()
            .all(|&job| is_recorded(job) || [self.starting, self.ending].contains(&Some(job)))
    }

    /// Those that are remembered keep their standing. So do all on a GPU whose list could not be read.
    pub fn leftovers(&self) -> Vec<(Leftover, Proof)> {
        let is_unread = |it: &&Leftover| it.boot == *self.boot && !self.probe.has_listed(&it.gpu);
        let unread = self.state.leftovers.iter().filter(is_unread);
        self.listed()
            .filter_map(|(gpu, process)| self.leftover(gpu, process))
            .chain(unread.map(|left| (left.clone(), Proof::Impossible)))
            .collect()
    }

    fn listed(&self) -> impl Iterator<Item = (&'a Gpu, &'a GpuProcess)> + use<'a> {
        self.probe.gpus.iter().flat_map(|gpu| {
            let processes = gpu.processes.value().into_iter().flatten();
            processes.map(move |process| (gpu, process))
        })
    }

    fn leftover(&self, gpu: &Gpu, process: &GpuProcess) -> Option<(Leftover, Proof)> {
        let mut remembered = self.state.leftovers.iter();
        let remembered = remembered.find(|left| left.is(&gpu.id, process, self.boot));
        let origin = process.origin.as_ref();
        let is_in_use = self.is_on_a_running_jobs_gpu(process);
        let is_accounted_for = origin.is_some_and(|origin| self.accounts_for(origin));
        match remembered {
            Some(left) if left.is_confirmed() => {}
            _ if is_accounted_for => return None,
            None if is_in_use => return None,
            Some(_) | None => {}
        }

        let is_handed_over = covers(&self.handed_over, gpu, process);
        let mut left = remembered.cloned().unwrap_or_else(|| Leftover {
            gpu: gpu.id.clone(),
            boot: self.boot.clone(),
            pid: process.pid,
            memory_bytes: None,
            owner: None,
            left_by: match origin.map(|origin| origin.cgroup) {
                Some(Cgroup::Job(job)) => Some(job),
                Some(Cgroup::Service) => None,
                _ => self.ending.filter(|_| is_handed_over),
            },
            standing: match self.is_in_doubt() || self.state.known(&gpu.id).is_none() {
                true => Standing::Unexplained,
                false => Standing::Suspected,
            },
            told: None,
        });
        left.memory_bytes = process.memory_bytes;
        left.owner = origin.map(owner).or(left.owner);

        let by_history = match left.standing {
            _ if is_in_use || self.is_in_doubt() => Proof::Impossible,
            Standing::Unexplained if !is_handed_over => Proof::Slurm,
            _ => Proof::Records,
        };
        Some((left, by_history.max(self.proof_for(origin))))
    }

    fn is_in_doubt(&self) -> bool {
        let running = self.running.iter().map(|run| &run.allocation);
        running
            .chain([&self.handed_over])
            .any(|allocation| *allocation == Allocation::Unmapped)
    }

    /// Without a device cgroup, a job's process often opens the first GPU as well as its own.
    fn is_on_a_running_jobs_gpu(&self, process: &GpuProcess) -> bool {
        let mut contexts = self.listed().filter(|(_, it)| it.pid == process.pid);
        contexts.any(|(gpu, context)| {
            let mut running = self.running.iter();
            running.any(|run| covers(&run.allocation, gpu, context))
        })
    }

    fn accounts_for(&self, origin: &Origin) -> bool {
        match origin.cgroup {
            Cgroup::Job(job) if self.running.iter().any(|run| run.job == job) => true,
            Cgroup::Job(job) if self.is_over(job) => false,
            Cgroup::SomeJob if self.has_a_job(origin.uid) => true,
            _ => is_in_a_step(origin) || belongs_to_the_node(origin),
        }
    }

    /// A job that is starting has no process yet, so any in its name is from an earlier run.
    fn is_over(&self, job: JobId) -> bool {
        [self.starting, self.ending].contains(&Some(job))
            || self.state.ended_jobs.iter().any(|(id, _)| *id == job)
    }

    fn has_a_job(&self, uid: u32) -> bool {
        let mut running = self.running.iter();
        running.any(|run| run.uid.is_none_or(|owner| owner == uid))
    }

    fn proof_for(&self, origin: Option<&Origin>) -> Proof {
        let Some(origin) = origin else {
            return match self.running.is_empty() {
                true => Proof::Records,
                false => Proof::Impossible,
            };
        };
        match origin.cgroup {
            Cgroup::Job(job) if self.is_over(job) && !is_in_a_step(origin) => Proof::Records,
            Cgroup::Job(_) | Cgroup::SomeJob => Proof::Slurm,
            // The site runs it on purpose, for all that we know.
            Cgroup::Service if !origin.is_a_users => Proof::Impossible,
            // A job can start processes that Slurm does not track, as through ssh.
            Cgroup::Service | Cgroup::Other if self.has_a_job(origin.uid) => Proof::Impossible,
            Cgroup::Service | Cgroup::Other => Proof::Records,
        }
    }
}

/// At a node's first look, only the probe knows its GPUs.
fn gpus_for(job: &Job, state: &State, probe: &Probe) -> Allocation {
    if !state.gpus.is_empty() || !probe.hidden.is_empty() {
        return allocate(&job.gpus, &state.gpus);
    }
    let as_known = |gpu: &Gpu| KnownGpu {
        id: gpu.id.clone(),
        board: gpu.board.clone(),
        ..KnownGpu::default()
    };
    let gpus: Vec<KnownGpu> = probe.gpus.iter().map(as_known).collect();
    allocate(&job.gpus, &gpus)
}

fn covers(allocation: &Allocation, gpu: &Gpu, process: &GpuProcess) -> bool {
    let includes = |share: &Share| {
        let instances = share.mig_instance.zip(process.mig_instance);
        share.gpu.is(&gpu.id) && instances.is_none_or(|(ours, its)| ours == its)
    };
    match allocation {
        Allocation::Gpus(shares) => shares.iter().any(includes),
        Allocation::WholeNode => true,
        Allocation::Unmapped => false,
    }
}

fn is_in_a_step(origin: &Origin) -> bool {
    origin.started_by.iter().any(|name| name == "slurmstepd")
}

/// An MPS server runs as its clients' user. The rest must be the system's, since anybody can take a name.
pub fn belongs_to_the_node(origin: &Origin) -> bool {
    let mut family = origin.started_by.iter().chain([&origin.program]);
    let is_ours = family.any(|program| program.starts_with("gpuvet"));
    origin.program.starts_with(MPS_SERVER)
        || !origin.is_a_users && (is_ours || DAEMONS.contains(&&*origin.program))
}

fn owner(origin: &Origin) -> Owner {
    Owner {
        started: origin.started,
        program: origin.program.clone(),
        uid: origin.uid,
        is_a_users: origin.is_a_users,
    }
}
