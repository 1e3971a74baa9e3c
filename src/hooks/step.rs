//! What the plugin runs at a step's start and end: `gpuvet-step`, or `gpuvet step`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use super::{Real, run};
use crate::host::{NodeOptions, process};
use crate::model::{JobId, JobStep, OnFault, StepId, StepMode};
use crate::policy::attribution::wording;
use crate::policy::{Event, Exit};
use crate::slurm::Slurm;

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
    /// The step's number, unless it is a batch script or salloc's shell
    #[arg(long)]
    step: Option<StepId>,
    /// This is the job's batch script
    #[arg(long)]
    batch: bool,
    /// The step runs on other nodes too
    #[arg(long)]
    spans_nodes: bool,
    /// The user's --gpuvet-on-fault option: warn or stop
    #[arg(long)]
    on_fault: Option<OnFault>,
    /// The user's --gpuvet option: quiet, report or strict
    #[arg(long)]
    mode: Option<StepMode>,
    /// The step's places in the node's list of GPUs
    #[arg(long, value_delimiter = ',')]
    gpus: Vec<u32>,
    /// No more tasks of the step are left on this node
    #[arg(long)]
    last: bool,
    /// One of the step's tasks on this node has failed
    #[arg(long)]
    failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Edge {
    Start,
    End,
    /// Run by the srun of a failed step, as its user
    LastLine,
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
        let step = JobStep {
            job: self.job,
            id: self.step,
            is_batch: self.batch,
            spans_nodes: self.spans_nodes,
            mode: self.mode,
            on_fault: self.on_fault,
            gpus: self.gpus,
            is_last: self.last,
            has_failed: self.failed,
        };
        let exit = match self.edge {
            Edge::Start => on_the_node(Event::StepStarts(step), options),
            Edge::End => on_the_node(Event::StepEnds(step), options),
            Edge::LastLine => {
                if let Some(line) = last_line(&step, options) {
                    tell_the_user(&line);
                }
                Exit::Pass
            }
        };
        ExitCode::from(exit as u8)
    }
}

fn tell_the_user(line: &str) {
    let _ = writeln!(io::stdout(), "gpuvet: {line}");
}

fn on_the_node(event: Event, options: &NodeOptions) -> Exit {
    process::ignore_termination();
    let (node, loaded) = (options.node(), options.load());
    let config_is_broken = loaded.is_err();
    let config = loaded.unwrap_or_else(|_| options.salvage());
    let mut real = Real::new(&node, &config, tell_the_user);
    real.config_is_broken = config_is_broken;
    run(event, &mut real).exit.unwrap_or_default()
}

/// A user can read no node's state, so the verdict comes from the job's comment.
fn last_line(step: &JobStep, options: &NodeOptions) -> Option<String> {
    let components = Slurm::new(&options.salvage()).queued_components(&step.job.to_string());
    wording::last_line(&components.ok()?, step.id?)
}
