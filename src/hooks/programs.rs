//! The prolog, the epilog and the health check, as programs.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use super::{DryRun, Real, run, watcher};
use crate::host::NodeOptions;
use crate::host::store::Store;
use crate::model::{Mode, Record, printable};
use crate::policy::{Event, Exit, Initiative, reason};
use crate::slurm::environment;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    Prolog,
    Epilog,
    HealthCheck,
}

#[derive(Debug, clap::Parser)]
#[command(version)]
struct Arguments {
    /// Print what would be done, change nothing, and exit 0
    #[arg(long)]
    dry_run: bool,
    /// How the health check starts a repair that outlives it
    #[arg(long, hide = true)]
    internal_repair: bool,
    /// How a hook starts the watcher
    #[arg(long, hide = true)]
    internal_watch: bool,
    #[command(flatten)]
    options: NodeOptions,
}

impl Hook {
    /// The program's definition, from which its help and its manual page are made.
    pub fn command(self) -> clap::Command {
        let (name, about) = match self {
            Self::Prolog => (
                "gpuvet-prolog",
                "Slurm's Prolog: checks the GPUs, and sends the job elsewhere if they are bad",
            ),
            Self::Epilog => (
                "gpuvet-epilog",
                "Slurm's Epilog: checks the GPUs, and records whether one killed the job",
            ),
            Self::HealthCheck => (
                "gpuvet-healthcheck",
                "Slurm's HealthCheckProgram: finds faults between jobs, repairs and resumes",
            ),
        };
        Arguments::command().name(name).about(about)
    }

    pub fn main(self) -> ExitCode {
        let arguments = Arguments::from_arg_matches(&self.command().get_matches())
            .unwrap_or_else(|error| error.exit());
        if arguments.internal_watch {
            return watcher::main(&arguments.options);
        }
        // Slurm drains a node for any failure, and a bug of ours is no fault of the node's.
        let fails = panic::catch_unwind(AssertUnwindSafe(|| self.run(&arguments) == Exit::Fail))
            .unwrap_or_else(|_| {
                let config = arguments.options.salvage();
                let is_held = Store::new(&config.paths)
                    .read()
                    .turns_jobs_away(&config.policy());
                is_held && self != Self::HealthCheck && !arguments.dry_run
            });
        ExitCode::from(u8::from(fails))
    }

    fn run(self, arguments: &Arguments) -> Exit {
        let (options, node) = (&arguments.options, arguments.options.node());
        let event = match self {
            Self::Prolog => Event::JobStarts(environment::job(&node)),
            Self::Epilog => Event::JobEnds(environment::job(&node)),
            Self::HealthCheck if arguments.internal_repair => Event::Repair(Initiative::Automatic),
            Self::HealthCheck => Event::HealthCheck,
        };
        let (config, mistake) = match options.load() {
            Ok(config) => (config, None),
            Err(mistake) => (options.salvage(), Some(mistake)),
        };
        let mut real = Real::new(&node, &config, |line| {
            drop(writeln!(io::stderr(), "{line}"))
        });
        real.config_file.clone_from(&options.config);
        if let Some(mistake) = mistake {
            real.config_is_broken = true;
            real.complain(format_args!("{mistake}; the GPUs are not being checked"));
        }
        if arguments.dry_run {
            for line in rehearse(event, real) {
                let _ = writeln!(io::stdout(), "gpuvet: dry run: {}", printable(&line));
            }
            return Exit::Pass;
        }

        let process = run(event, &mut real);
        if let Some(blocker) = process
            .task
            .blocker
            .as_ref()
            .filter(|_| arguments.internal_repair)
        {
            real.complain(format_args!("could not finish the repair: {blocker}"));
        }
        let exit = process.exit.unwrap_or_default();
        // The program is about to end, which is quicker than freeing each part of the state.
        real.locks.clear();
        std::mem::forget((process, real));
        exit
    }
}

/// What the hook would record, what it would do, and how it would end.
fn rehearse(event: Event, real: Real) -> Vec<String> {
    let (node, policy) = (real.node, real.config.policy());
    let mut dry_run = DryRun::of(real);
    let process = run(event, &mut dry_run);

    let is_a_finding =
        |record: &&Record| !matches!(record, Record::Drained { .. } | Record::Resumed);
    let findings = process.records.iter().filter(is_a_finding);
    let mut lines: Vec<String> = findings.map(Record::to_string).collect();
    lines.extend(dry_run.complaints.iter().cloned());
    lines.extend(dry_run.steps().iter().map(|step| format!("would {step}")));

    let mode = process.state.mode(&policy);
    let reason = reason::reason(&process.state.holds_in(mode));
    lines.push(match reason {
        Some(reason) if process.exit == Some(Exit::Fail) => {
            format!("would exit 1, saying \"{reason}\"")
        }
        _ if process.state.turns_jobs_away(&policy) => format!("{node} is held"),
        Some(reason) if mode == Mode::DryRun => {
            format!("outside dry-run mode, {node} would be held for \"{reason}\"")
        }
        _ if process.task.observation.is_none() && process.task.blocker.is_none() => {
            format!("no GPU was checked, so {node} would pass")
        }
        _ => format!("{node} would pass"),
    });
    lines
}
