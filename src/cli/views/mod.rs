//! Commands that show and explain, from this node or from snapshots.

use super::{Common, Outcome};

#[derive(Debug, clap::Subcommand)]
pub enum Command {}

impl Command {
    pub(super) fn run(self, _common: &Common) -> Outcome {
        match self {}
    }
}
