//! Commands for installing gpuvet, and for proving that it is installed.

use super::{Common, Outcome};

#[derive(Debug, clap::Subcommand)]
pub enum Command {}

impl Command {
    pub(super) fn run(self, _common: &Common) -> Outcome {
        match self {}
    }
}
