//! When a job may be requeued. Slurm revives a cancelled job if asked, so the caller has to be sure.

use crate::model::{Cause, Run};
use crate::policy::attribution::cause;

/// How a job ended, as far as an epilog can tell: its state is COMPLETING whatever happened.
#[derive(Clone, Debug)]
pub struct Ending<'a> {
    pub restarts: u32,
    /// `SLURM_JOB_EXIT_CODE2`, which is `status:signal`.
    pub exit: &'a str,
    /// The job's reason in `squeue`.
    pub reason: &'a str,
}

/// Any other state means that it was cancelled while the prolog ran, or has already ended elsewhere.
pub fn after_rejection(job_state: &str) -> bool {
    matches!(job_state, "RUNNING" | "CONFIGURING")
}

/// Whether it is worth asking the controller how the job ended.
pub fn is_candidate(run: &Run, max_requeues: u32) -> bool {
    cause(run) == Cause::Hardware && run.restarts < max_requeues
}

pub fn after_fault(run: &Run, ending: &Ending) -> bool {
    let already_requeued = ending.restarts != run.restarts;
    let failed = ["NonZeroExitCode", "RaisedSignal", "JobLaunchFailure"]
        .iter()
        .any(|word| ending.reason.starts_with(word));
    // SIGINT, SIGKILL and SIGTERM are how people stop their jobs.
    let was_stopped = ["0:0", "0:2", "0:9", "0:15"].contains(&ending.exit);
    !already_requeued && (ending.reason == "TimeLimit" || (failed && !was_stopped))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::run;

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
            assert_eq!(
                after_fault(
                    &run(1),
                    &Ending {
                        restarts,
                        exit,
                        reason
                    }
                ),
                requeued,
                "{exit} {reason}"
            );
        }
    }

    #[test]
    fn a_rejected_job_that_was_cancelled_meanwhile_is_not_revived() {
        assert!(after_rejection("RUNNING") && after_rejection("CONFIGURING"));
        assert!(!after_rejection("COMPLETING") && !after_rejection("CANCELLED"));
    }

    #[test]
    fn a_job_that_no_fault_hit_is_no_candidate() {
        assert!(!is_candidate(&run(1), 3));
    }
}
