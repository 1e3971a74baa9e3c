//! The `gpuvet` command: one file for each subcommand.

mod check;
mod clear;
mod doctor;
mod fleet;
mod generate;
mod help;
mod history;
mod job;
mod node;
mod nodes;
mod output;
mod pause;
mod repair;
mod retry;
mod snapshot;
mod status;
mod test;
mod views;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::hooks::step;
use crate::host::NodeOptions;
use node::Node;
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
    /// Check this node as the prolog would, and change nothing
    Check(check::Arguments),
    /// Test this job's GPUs, or this node's idle ones, with real work
    Test(test::Arguments),
    /// Show what keeps jobs off this node, since when, and what happens next
    Status,
    /// List the cluster's nodes that are drained or have warnings, from any machine
    Nodes(nodes::Arguments),
    /// Say whether a GPU killed a job
    Job(job::Arguments),
    /// Run a command through srun, and again on a spare node if a GPU fails
    Retry(retry::Arguments),
    /// List this node's faults, drains and repairs
    History(history::Arguments),
    /// Reset the GPUs or reboot, then verify and resume the node
    Repair(repair::Arguments),
    /// Forget this node's faults, once a person has dealt with them
    Clear(clear::Arguments),
    /// Only log faults on this node for a while, for planned work
    Pause(pause::Arguments),
    /// Print this node's readings and state as JSON, for --from on another machine
    Snapshot,
    /// Show each NVLink's state, speed, far end and errors
    Links(views::Source),
    /// Show how each GPU reaches each other one, and its nearest CPUs
    Topo(views::Source),
    /// Show each GPU's place in the NVLink fabric, and which nodes are outside it
    Fabric(views::Source),
    /// Say what an Xid or an error message means, whose fault it is, and what to try
    Explain(views::explain::Arguments),
    /// Pack this node's evidence for a vendor's ticket, without user or job names
    Bundle(views::bundle::Arguments),
    /// Find GPU incidents in saved kernel logs, and say what gpuvet would have done
    Scan(fleet::scan::Arguments),
    /// Study a fleet's reliability: error rates, lost jobs and hours, and the worst GPUs
    Report(Box<fleet::report::Arguments>),
    /// Say how many spare nodes keep a large job running, and how often it should checkpoint
    Spares(Box<fleet::spares::Arguments>),
    /// Test whether this node is really protected, and say how to fix it
    Doctor(doctor::Arguments),
    /// Write the manual pages and the shell completions
    #[command(hide = true)]
    Generate(generate::Arguments),
    /// What the plugin runs at each end of a step
    #[command(hide = true)]
    Step(step::Step),
}

/// How a command that ran ends. One that could not run returns an error, and exits 2.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Success,
    /// A drain verdict, or a failed test.
    Fault,
    /// That of a command which was run for the user.
    Status(u8),
}

type Outcome = anyhow::Result<Exit>;

pub fn main() -> ExitCode {
    let matches = help::grouped(Cli::command()).get_matches();
    let Cli { command, common } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = match command {
        Command::Check(arguments) => check::run(&arguments, &common),
        Command::Test(arguments) => test::run(&arguments, &common),
        Command::Status => status::run(&common),
        Command::Nodes(arguments) => nodes::run(&arguments, &common),
        Command::Job(arguments) => job::run(&arguments, &common),
        Command::Retry(arguments) => retry::run(&arguments, &common),
        Command::History(arguments) => history::run(&arguments, &common),
        Command::Repair(arguments) => repair::run(&arguments, &common),
        Command::Clear(arguments) => clear::run(&arguments, &common),
        Command::Pause(arguments) => pause::run(&arguments, &common),
        Command::Snapshot => snapshot::run(&common),
        Command::Links(source) => views::links(&source, &common),
        Command::Topo(source) => views::topo(&source, &common),
        Command::Fabric(source) => views::fabric(&source, &common),
        Command::Explain(arguments) => views::explain::run(&arguments, &common),
        Command::Bundle(arguments) => views::bundle::run(&arguments, &common),
        Command::Scan(arguments) => fleet::scan::run(&arguments, &common),
        Command::Report(arguments) => fleet::report::run(&arguments, &common),
        Command::Spares(arguments) => fleet::spares::run(&arguments, &common),
        Command::Doctor(arguments) => doctor::run(&arguments, &common),
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Step(step) => return step.run(&common.options),
    };
    match outcome {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Fault) => ExitCode::from(1),
        Ok(Exit::Status(status)) => ExitCode::from(status),
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

#[cfg(test)]
mod documented;
