//! After a job: close its run, drain if need be, and record whose fault it was.

use super::{conclude, is_enforcing};
use crate::hooks::act::{Effort, LocalNode, Retries, Role};
use crate::model::JobScript;
use crate::policy::Trigger;
use crate::slurm::environment;

pub fn run(node: &LocalNode, trigger: &Trigger) -> bool {
    let plan = node.look(node.unless_repairing(Effort::Quick), trigger);
    if !is_enforcing(node) {
        return true;
    }
    let view = node.enforce(Role::JobHook);

    // A requeue would undo a comment that came before it.
    let ended = trigger
        .job()
        .and_then(|job| Some((job, plan.as_ref()?.ended_run(job.id)?)));
    let requeued = ended.and_then(|(job, run)| {
        let queued = node.requeue_victim(job, run, &environment::exit_code())?;
        Some((queued, run))
    });
    node.write_comments(Retries::Skip);
    if let Some((queued, run)) = requeued {
        node.or_complain(
            "tell the job's next run why it was requeued",
            node.leave_requeue_note(&queued, run),
        );
    }
    conclude(node, JobScript::Epilog, view.as_ref())
}
