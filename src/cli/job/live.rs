//! What the controller tells the owner of a job that it still holds.

use std::collections::BTreeMap;

use crate::cli::Node;
use crate::model::QueuedJob;
use crate::model::config::CommentField;
use crate::policy::attribution::comment;
use crate::policy::reason;
use crate::slurm::SlurmError;

/// Whether the job's nodes can write their verdicts into its comment.
pub fn comment_can_serve(node: &Node, job: &QueuedJob) -> Result<bool, SlurmError> {
    match node.config.jobs.comment {
        CommentField::Off => Ok(false),
        _ if comment::can_be_extended(&job.comments) => Ok(true),
        // The site's text may be in the other field.
        field => Ok(comment::can_be_extended(
            &node.slurm.live_comment(job, field)?,
        )),
    }
}

/// The jobs' nodes that gpuvet has drained, each with its reason. `PrivateData=nodes` refuses this.
pub fn drains(node: &Node, jobs: &[QueuedJob]) -> Result<BTreeMap<String, String>, SlurmError> {
    let mut cluster = node.slurm.cluster()?;
    let with_reason = |name: String| {
        let reason = cluster.remove(&name)?.outage?.reason;
        reason.starts_with(reason::PREFIX).then_some((name, reason))
    };
    let names = jobs.iter().flat_map(QueuedJob::node_names);
    Ok(names.filter_map(with_reason).collect())
}
