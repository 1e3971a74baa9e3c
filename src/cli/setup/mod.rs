//! Commands for installing gpuvet, and for proving that it is installed.

mod doctor;
mod generate;

use super::{Common, Outcome};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Test whether this node is really protected, and say how to fix it
    Doctor(doctor::Arguments),
    /// Write the manual pages and the shell completions
    #[command(hide = true)]
    Generate(generate::Arguments),
}

impl Command {
    pub(super) fn run(self, common: &Common) -> Outcome {
        match self {
            Self::Doctor(arguments) => doctor::run(&arguments, common),
            Self::Generate(arguments) => generate::run(&arguments),
        }
    }
}
