//! What happened to a job, run by run.

mod in_slurm;
mod on_node;
mod report;

pub use in_slurm::runs_in_slurm;
pub use on_node::runs_on_node;
pub use report::{Report, RunReport, Source};
