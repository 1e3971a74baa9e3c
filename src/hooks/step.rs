//! What the plugin runs at a step's start and end: `gpuvet-step`, or `gpuvet step`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use super::{Real, run};
use crate::host::{NodeOptions, process};
use crate::model::{JobId, JobStep, StepMode};
use crate::policy::Event;

/// What gpuvet's SPANK plugin runs at each end of a step. It reads the kernel log, and never probes
#[derive(Debug, Parser)]
#[command(name = "gpuvet-step", version)]
pub struct Program {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: NodeOptions,
}

/// The plugin gives the same words to whichever program `gpuvet=` names.
#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Tell a step's user what has hit the job, and drain the node for a new fault
    Step(Step),
}

#[derive(Debug, clap::Args)]
pub struct Step {
    edge: Edge,
    /// The job's number
    #[arg(long)]
    job: JobId,
    /// This is the job's batch script
    #[arg(long)]
    batch: bool,
    /// The user's --gpuvet option: quiet, report or strict
    #[arg(long)]
    mode: Option<StepMode>,
    /// The step's places in the node's list of GPUs
    #[arg(long, value_delimiter = ',')]
    gpus: Vec<u32>,
    /// No more tasks of the step are left on this node
    #[arg(long)]
    last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Edge {
    Start,
    End,
}

pub fn main() -> ExitCode {
    let Program {
        command: Command::Step(step),
        options,
    } = Program::parse();
    step.run(&options)
}

impl Step {
    pub fn run(self, options: &NodeOptions) -> ExitCode {
        process::ignore_termination();
        let config = match options.load() {
            Ok(config) => config,
            Err(error) => {
                let _ = writeln!(io::stderr(), "gpuvet: {error}");
                return ExitCode::from(2);
            }
        };
        let step = JobStep {
            job: self.job,
            is_batch: self.batch,
            mode: self.mode,
            gpus: self.gpus,
            is_last: self.last,
        };
        let event = match self.edge {
            Edge::Start => Event::StepStarts(step),
            Edge::End => Event::StepEnds(step),
        };
        let tell_the_user = |line: &str| drop(writeln!(io::stdout(), "gpuvet: {line}"));
        let process = run(
            event,
            &mut Real::new(&options.node(), &config, tell_the_user),
        );
        ExitCode::from(process.exit.unwrap_or_default() as u8)
    }
}
