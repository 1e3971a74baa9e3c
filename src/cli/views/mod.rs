//! Commands that show and explain, from this node or from snapshots.

mod bundle;
mod explain;
mod fabric;
pub(super) mod layout;
mod links;
mod paragraphs;
mod source;
mod summary;
mod topo;

use super::{Common, Outcome};
use source::Source;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show each NVLink's state, speed, far end and errors
    Links(Source),
    /// Show how each GPU reaches each other one, and its nearest CPUs
    Topo(Source),
    /// Show each GPU's place in the NVLink fabric, and which nodes are outside it
    Fabric(Source),
    /// Say what an Xid or an error message means, whose fault it is, and what to try
    Explain(explain::Arguments),
    /// Pack this node's evidence for a vendor's ticket, without user or job names
    Bundle(bundle::Arguments),
}

impl Command {
    pub(super) fn run(self, common: &Common) -> Outcome {
        match self {
            Self::Links(source) => links::run(&source, common),
            Self::Topo(source) => topo::run(&source, common),
            Self::Fabric(source) => fabric::run(&source, common),
            Self::Explain(arguments) => explain::run(&arguments, common),
            Self::Bundle(arguments) => bundle::run(&arguments, common),
        }
    }
}
