//! Commands that read saved logs and accounting rather than this node.

use super::{Common, Outcome};

#[derive(Debug, clap::Subcommand)]
pub enum Command {}

impl Command {
    pub(super) fn run(self, _common: &Common) -> Outcome {
        match self {}
    }
}
