//! Turns questions and orders into Slurm's commands.

use super::site::Site;
use crate::host::Deadline;
use crate::policy::{ActionError, Answer, Order, Question, Reply};
use crate::slurm::{Slurm, SlurmError, environment};

pub fn ask(question: &Question, site: &Site, deadline: Deadline) -> Answer {
    let slurm = Slurm::on_node(site.config, site.state).until(deadline);
    let field = site.config.jobs.comment;
    match question {
        Question::ControllerStart => Answer::ControllerStart(reply(slurm.controller_start())),
        Question::Node => Answer::Node(reply(slurm.node(site.node))),
        Question::NodeText(field) => Answer::NodeText(reply(slurm.node_text(site.node, *field))),
        Question::Cluster => {
            Answer::Cluster(reply(slurm.cluster()).map(|nodes| nodes.into_values().collect()))
        }
        Question::JobsOnNode => Answer::JobsOnNode(reply(slurm.jobs_on(site.node))),
        Question::JobNumbersOnNode => {
            Answer::JobNumbersOnNode(reply(slurm.job_numbers_on(site.node)))
        }
        Question::Job(job) => Answer::Job(reply(slurm.queued_job(&job.to_string()))),
        Question::LiveComment(job) => Answer::LiveComment(reply(slurm.live_comment(job, field))),
        Question::RunningSteps(job) => Answer::RunningSteps(reply(slurm.running_steps(job))),
        Question::HasAccountedSteps(job) => {
            Answer::HasAccountedSteps(if_accounted(slurm.has_accounted_steps(job)))
        }
        Question::AccountedRuns(job) => {
            let field = field.slurm_name().unwrap_or_default();
            Answer::AccountedRuns(if_accounted(slurm.accounted_runs(&job.to_string(), field)))
        }
        Question::GpusAreExclusive => Answer::GpusAreExclusive(environment::gpus_are_exclusive()),
    }
}

pub fn order(order: &Order, site: &Site, deadline: Deadline) -> Reply<()> {
    let slurm = Slurm::on_node(site.config, site.state).until(deadline);
    let field = site.config.jobs.comment.slurm_name().unwrap_or_default();
    reply(match order {
        Order::Drain(reason) => slurm.drain(site.node, reason),
        Order::Resume => slurm.resume(site.node),
        Order::Reboot => slurm.reboot(site.node),
        Order::Publish(field, text) => slurm.set_node_text(site.node, *field, text),
        Order::Requeue(job) => slurm.requeue(job),
        Order::Cancel(name) => slurm.cancel(name),
        Order::Tell(job, message) => slurm.notify(*job, message),
        Order::SetLiveComment(job, text) => slurm.set_live_comment(job, field, text),
        Order::SetAccountedComment(run, text) => slurm.set_accounted_comment(run, field, text),
    })
}

/// `None` where Slurm keeps no accounts.
fn if_accounted<T>(result: Result<T, SlurmError>) -> Reply<Option<T>> {
    match result {
        Err(error) if error.is_refusal_for("storage is disabled") => Ok(None),
        result => reply(result).map(Some),
    }
}

fn reply<T>(result: Result<T, SlurmError>) -> Reply<T> {
    result.map_err(|error| match error.refusal() {
        Some(_) => ActionError::Refused(error.to_string()),
        None => ActionError::Failed(error.to_string()),
    })
}
