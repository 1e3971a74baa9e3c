//! The `gpuvet` command: one file for each subcommand.

mod fleet;
mod output;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::NodeOptions;
use output::Output;

/// Keeps Slurm jobs off bad NVIDIA GPUs, and tells users when a GPU killed their job
#[derive(Debug, Parser)]
#[command(name = "gpuvet", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Common options")]
struct Common {
    #[command(flatten)]
    options: NodeOptions,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Fleet(fleet::Command),
}

/// How a command that ran ends. One that could not run returns an error, and exits 2.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Success = 0,
    /// A drain verdict, or a failed test.
    Fault = 1,
}

type Outcome = anyhow::Result<Exit>;

pub fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    let outcome = match command {
        Command::Fleet(command) => command.run(&common),
    };
    match outcome {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "gpuvet: {error:#}");
            ExitCode::from(2)
        }
    }
}
