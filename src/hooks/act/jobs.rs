//! Acts on single jobs: turns them away, tells them, and requeues them.

use jiff::tz::TimeZone;

use super::LocalNode;
use crate::model::{Cause, JobId, Rejection, Run};
use crate::policy::attribution::comment::{self, Addition, Entry};
use crate::policy::attribution::{self, wording};
use crate::policy::requeue::{self, Ending};
use crate::policy::{Job, reason};
use crate::slurm::SlurmError;
use crate::slurm::jobs::QueuedJob;

/// What the prolog found when it went to turn a job away.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// It would start, for all that is known.
    Imminent,
    /// It was cancelled, or has ended elsewhere.
    CalledOff,
}

impl LocalNode {
    /// Sends a job elsewhere. A bare exit 1 would leave a batch job held until somebody releases it.
    pub fn reject(&self, job: JobId) -> Arrival {
        let fault = reason::leading(&self.state().holds)
            .map(|hold| hold.symptom.headline())
            .unwrap_or_default();
        let note = |stranded| {
            let fault = fault.clone();
            self.update(|state, _| {
                if let Some(run) = state.open_run(job) {
                    run.rejection = Some(Rejection { fault, stranded });
                }
            });
        };
        // Saved first, because the requeue starts this job's epilog.
        note(false);

        let requeued = match self.slurm.queued_job(&job.to_string()) {
            Ok(Some(queued)) if requeue::after_rejection(&queued.state) => {
                let why = wording::rejection(&self.name, &fault);
                self.or_complain("tell the job", self.slurm.notify(job, &why));
                self.slurm.requeue(&queued)
            }
            Ok(Some(queued)) if queued.is_over() => return Arrival::CalledOff,
            other => other.map(drop),
        };
        // Slurm refuses for srun, salloc and --no-requeue jobs.
        if self.or_complain("requeue the job", requeued).is_none() {
            note(true);
        }
        Arrival::Imminent
    }

    /// Honours `--gpuvet-requeue`. Returns the job if it was requeued.
    pub fn requeue_victim(&self, job: &Job, run: &Run, exit: &str) -> Option<QueuedJob> {
        if !job.wants_requeue || !requeue::is_candidate(run, self.config.jobs.max_requeues) {
            return None;
        }
        let lookup = self.slurm.queued_job(&job.id.to_string());
        let queued = self.or_complain("look the job up", lookup)??;
        let ending = Ending {
            restarts: job.restarts,
            exit,
            reason: &queued.reason,
        };
        if !requeue::after_fault(run, &ending) {
            return None;
        }
        self.or_complain("requeue the job", self.slurm.requeue(&queued))?;
        Some(queued)
    }

    /// The next run may start on any node, so the reason travels with the job.
    pub fn leave_requeue_note(&self, queued: &QueuedJob, run: &Run) -> Result<(), SlurmError> {
        let field = self.config.jobs.comment;
        let Some((name, note)) = field
            .slurm_name()
            .zip(comment::requeue_note(run, &self.name))
        else {
            return Ok(());
        };
        match comment::add(&self.slurm.live_comment(queued, field)?, &note) {
            Addition::Write(text) => self.slurm.set_live_comment(queued, name, &text),
            Addition::AlreadyThere | Addition::LeaveAlone => Ok(()),
        }
    }

    pub fn requeue_note(&self, job: JobId) -> Option<String> {
        let queued = self.slurm.queued_job(&job.to_string()).ok()??;
        let entries = comment::parse(
            &self
                .slurm
                .live_comment(&queued, self.config.jobs.comment)
                .ok()?,
        );
        entries.into_iter().find_map(|entry| match entry {
            Entry::Requeued { text } => Some(text),
            _ => None,
        })
    }

    /// A job whose GPU has died often hangs, and would otherwise hear nothing until its time ran out.
    pub fn notify_victims(&self) {
        let is_uninformed = |run: &&Run| {
            run.ended.is_none() && !run.notified && attribution::cause(run) == Cause::Hardware
        };
        let victims: Vec<Run> = self
            .state()
            .runs
            .iter()
            .filter(is_uninformed)
            .cloned()
            .collect();
        for run in victims {
            let Some(root) = run.root().filter(|root| !root.told) else {
                continue;
            };
            let message = wording::while_running(&run, root, &self.setting());
            if self
                .or_complain("tell the job", self.slurm.notify(run.job, &message))
                .is_some()
            {
                self.update(|state, _| {
                    if let Some(run) = state.open_run(run.job) {
                        run.notified = true;
                    }
                });
            }
        }
    }

    pub fn setting(&self) -> wording::Setting<'_> {
        wording::Setting {
            node: &self.name,
            zone: TimeZone::system(),
            node_is_held: self.state().blocks_jobs(),
        }
    }
}
