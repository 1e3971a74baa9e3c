//! Where the runs of a job are found.

use crate::cli::{Node, history};
use crate::model::{AccountedRun, QueuedJob};
use crate::reports::job::{self, RunReport};
use crate::slurm::SlurmError;

/// Oldest first. Empty for a user who may not read the node's history.
pub fn on_this_node(node: &Node, job: &str) -> Vec<RunReport> {
    let history = history::read(node, true).unwrap_or_default();
    let has_records = !history.is_empty() || !node.state.runs.is_empty();
    let number = (has_records && job.contains(['_', '+'])).then(|| number_of(node, job));
    let job = number.flatten().unwrap_or_else(|| job.to_owned());
    job::runs_on_node(&job, &node.name, &node.state, history)
}

/// Hooks know an array task or a component only by a number of its own.
fn number_of(node: &Node, name: &str) -> Option<String> {
    if let Ok(Some(queued)) = node.slurm.queued_job(name) {
        return Some(queued.number);
    }
    let runs = node.slurm.accounted_runs(name, "AdminComment").ok()?;
    Some(runs.into_iter().rfind(|run| run.name == name)?.number)
}

/// What Slurm knows of a job.
pub struct InSlurm {
    pub queued: Result<Vec<QueuedJob>, SlurmError>,
    pub accounted: Result<Vec<AccountedRun>, SlurmError>,
}

impl InSlurm {
    pub fn ask(node: &Node, job: &str) -> Self {
        // In this order, a run that ends meanwhile is seen by one or the other.
        let queued = node.slurm.queued_components(job);
        node.slurm.allow(node.config.timeouts.slurm);
        // A login node may have no configuration, so both fields are read.
        let accounted = node.slurm.accounted_runs(job, "AdminComment,SystemComment");
        Self { queued, accounted }
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<RunReport> {
        let accounted = self.accounted.as_deref().unwrap_or_default();
        job::runs_in_slurm(accounted, self.queued.as_deref().unwrap_or_default())
    }
}
