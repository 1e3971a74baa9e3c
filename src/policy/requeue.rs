//! When a job may be requeued. Slurm revives a cancelled job if asked, so the caller has to be sure.

use crate::model::{Job, Mode, QueuedJob, Run};

/// Why a job that asked for `--gpuvet-requeue`, and that hardware hit, will not be rerun.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoRequeue {
    DryRun,
    SiteRefuses,
    UsedUp,
}

pub fn refusal(run: &Run, mode: Mode, max_requeues: u32) -> Option<NoRequeue> {
    match (mode, max_requeues) {
        (Mode::DryRun, _) => Some(NoRequeue::DryRun),
        (_, 0) => Some(NoRequeue::SiteRefuses),
        _ => (run.restarts >= max_requeues).then_some(NoRequeue::UsedUp),
    }
}

/// Any other state means that it was cancelled while the prolog ran, or has already ended elsewhere.
pub fn after_rejection(job_state: &str) -> bool {
    matches!(job_state, "RUNNING" | "CONFIGURING")
}

/// In an epilog a job is COMPLETING whatever happened, so its reason and exit status have to tell.
pub fn after_fault(run: &Run, ended: &Job, queued: &QueuedJob) -> bool {
    let already_requeued = ended.restarts != run.restarts;
    // SIGINT, SIGKILL and SIGTERM are how people stop their jobs.
    let was_stopped = match &*ended.exit {
        "0:9" => !run.rescue.has_stopped_a_step,
        exit => ["0:0", "0:2", "0:15"].contains(&exit),
    };
    !already_requeued && (timed_out(queued) || (failed(queued) && !was_stopped))
}

/// Whether the job has already ended in a way that no epilog will requeue, such as by `scancel`.
pub fn is_ruled_out(queued: &QueuedJob) -> bool {
    queued.is_over() && !timed_out(queued) && !failed(queued)
}

fn timed_out(queued: &QueuedJob) -> bool {
    queued.reason == "TimeLimit"
}

fn failed(queued: &QueuedJob) -> bool {
    let words = ["NonZeroExitCode", "RaisedSignal", "JobLaunchFailure"];
    words.iter().any(|word| queued.reason.starts_with(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{job, run};

    #[test]
    fn only_a_job_that_failed_or_timed_out_is_requeued() {
        for (restarts, exit, reason, requeued) in [
            (0, "3:0", "NonZeroExitCode", true),
            (0, "0:11", "RaisedSignal:11(Segmentation_fault)", true),
            (0, "0:11", "JobLaunchFailure", true),
            (0, "0:0", "TimeLimit", true),
            (0, "0:0", "None", false),
            (0, "0:15", "RaisedSignal:15(Terminated)", false),
            (1, "3:0", "NonZeroExitCode", false),
        ] {
            let ended = Job {
                restarts,
                exit: exit.into(),
                ..job(1)
            };
            let queued = QueuedJob {
                reason: reason.into(),
                ..QueuedJob::default()
            };
            assert_eq!(
                after_fault(&run(1), &ended, &queued),
                requeued,
                "{exit} {reason}"
            );
        }
    }

    #[test]
    fn our_own_sigkill_is_told_from_a_users() {
        let ended = Job {
            exit: "0:9".into(),
            ..job(1)
        };
        let queued = QueuedJob {
            reason: "RaisedSignal:9(Killed)".into(),
            ..QueuedJob::default()
        };
        let mut run = run(1);
        assert!(!after_fault(&run, &ended, &queued));
        run.rescue.has_stopped_a_step = true;
        assert!(after_fault(&run, &ended, &queued));
    }

    #[test]
    fn a_rejected_job_that_was_cancelled_meanwhile_is_not_revived() {
        assert!(after_rejection("RUNNING") && after_rejection("CONFIGURING"));
        assert!(!after_rejection("COMPLETING") && !after_rejection("CANCELLED"));
    }

    #[test]
    fn a_refusal_names_its_real_cause() {
        let third = Run {
            restarts: 2,
            ..run(1)
        };
        assert_eq!(refusal(&third, Mode::Enforce, 3), None);
        assert_eq!(refusal(&third, Mode::Enforce, 2), Some(NoRequeue::UsedUp));
        assert_eq!(
            refusal(&run(1), Mode::Enforce, 0),
            Some(NoRequeue::SiteRefuses)
        );
        assert_eq!(refusal(&run(1), Mode::DryRun, 3), Some(NoRequeue::DryRun));
    }
}
