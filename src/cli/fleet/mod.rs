//! Commands that read saved logs and accounting rather than this node.

mod cluster;
mod report;
mod scan;
mod scope;
mod spares;

use super::{Common, Outcome};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Find GPU incidents in saved kernel logs, and say what gpuvet would have done
    Scan(scan::Args),
    /// Study a fleet's reliability: error rates, lost jobs and hours, and the worst GPUs
    Report(Box<report::Args>),
    /// Say how many spare nodes keep a large job running, and how often it should checkpoint
    Spares(Box<spares::Args>),
}

impl Command {
    pub(super) fn run(self, common: &Common) -> Outcome {
        match self {
            Self::Scan(args) => scan::run(&args, common),
            Self::Report(args) => report::run(&args, common),
            Self::Spares(args) => spares::run(&args, common),
        }
    }
}
