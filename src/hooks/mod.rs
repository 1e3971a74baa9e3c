//! The programs that Slurm starts. Each observes, judges, plans and acts.

pub mod act;
mod epilog;
mod healthcheck;
mod prolog;
mod rehearsal;
#[cfg(test)]
mod simulation;
pub mod step;

use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::hooks::act::{LocalNode, Role};
use crate::host::NodeOptions;
use crate::host::store::Store;
use crate::model::config::Config;
use crate::model::{JobScript, Mode, NodeView};
use crate::policy::{Job, Trigger, reason};
use crate::slurm::environment;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    Prolog,
    Epilog,
    HealthCheck,
}

#[derive(Debug, Default, clap::Parser)]
#[command(version)]
struct Arguments {
    /// Print what would be done, change nothing, and exit 0
    #[arg(long)]
    dry_run: bool,
    /// How the health check starts a repair that outlives it
    #[arg(long, hide = true)]
    internal_repair: bool,
    #[command(flatten)]
    options: NodeOptions,
}

impl Hook {
    /// The program's definition, from which its help and its manual page are made.
    pub fn command(self) -> clap::Command {
        let (name, about) = match self {
            Self::Prolog => (
                "gpuvet-prolog",
                "Slurm's Prolog: judges the GPUs, and sends the job elsewhere if they are bad",
            ),
            Self::Epilog => (
                "gpuvet-epilog",
                "Slurm's Epilog: judges the GPUs, and records whether one killed the job",
            ),
            Self::HealthCheck => (
                "gpuvet-healthcheck",
                "Slurm's HealthCheckProgram: finds faults between jobs, repairs and resumes",
            ),
        };
        Arguments::command().name(name).about(about)
    }

    fn arguments(self) -> Arguments {
        // Slurm passes none, and its jobs need not wait for a parser to be built.
        if std::env::args_os().len() <= 1 {
            return Arguments {
                options: NodeOptions::from_environment(),
                ..Arguments::default()
            };
        }
        Arguments::from_arg_matches(&self.command().get_matches())
            .unwrap_or_else(|error| error.exit())
    }

    pub fn main(self) -> ExitCode {
        let arguments = self.arguments();
        // Slurm drains a node for any failure, and a bug of ours is no fault of the node's.
        let admits =
            panic::catch_unwind(AssertUnwindSafe(|| self.run(&arguments))).unwrap_or_else(|_| {
                let config = arguments.options.load().unwrap_or_default();
                let (store, policy) = (Store::open(&config.paths), config.policy());
                let state = store.state();
                arguments.dry_run || state.mode(&policy) == Mode::DryRun || !state.blocks_jobs()
            });
        if admits || self == Self::HealthCheck {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }

    /// Returns whether the node may take jobs.
    fn run(self, arguments: &Arguments) -> bool {
        let name = arguments.options.node();
        let job = if self == Self::HealthCheck {
            None
        } else {
            environment::job(&name)
        };
        let (config, bad_config) = match arguments.options.load() {
            Ok(config) => (config, None),
            Err(error) => (Config::default(), Some(error)),
        };
        let node = LocalNode::open(name, config);

        let admits = match (bad_config, self) {
            (Some(error), _) => {
                node.complain(format_args!("{error}; the GPUs are not being checked"));
                arguments.dry_run || self.honour_holds(&node, job.as_ref())
            }
            _ if arguments.dry_run => {
                rehearsal::print(&node, &self.trigger(job));
                true
            }
            (None, Self::HealthCheck) => {
                if arguments.internal_repair {
                    healthcheck::repair(&node)
                } else {
                    healthcheck::run(&node, &arguments.options)
                }
                true
            }
            (None, Self::Prolog) => prolog::run(&node, &self.trigger(job)),
            (None, Self::Epilog) => epilog::run(&node, &self.trigger(job)),
        };
        node.report_state_troubles();
        admits
    }

    fn trigger(self, job: Option<Job>) -> Trigger {
        match (self, job) {
            (Self::Prolog, Some(job)) => Trigger::JobStarts(job),
            (Self::Epilog, Some(job)) => Trigger::JobEnds(job),
            _ => Trigger::Look,
        }
    }

    /// With no usable configuration nothing new is raised, but a hold that is already saved still stands.
    fn honour_holds(self, node: &LocalNode, job: Option<&Job>) -> bool {
        if !is_enforcing(node) {
            return true;
        }
        if self == Self::Prolog {
            return prolog::decide(node, job);
        }
        let view = node.enforce(Role::JobHook);
        self == Self::HealthCheck || conclude(node, JobScript::Epilog, view.as_ref())
    }
}

fn is_enforcing(node: &LocalNode) -> bool {
    node.state().mode(&node.config.policy()) == Mode::Enforce
}

/// Returns whether the node may take jobs. If not, the exit 1 makes Slurm drain it even if our own
/// drain failed.
fn conclude(node: &LocalNode, script: JobScript, view: Option<&NodeView>) -> bool {
    let is_held = node.state().blocks_jobs();
    if is_held {
        node.own_failure(script, view);
        // slurmd logs this, since the script fails.
        let reason = reason::reason(&node.state().holds).unwrap_or_default();
        let _ = writeln!(std::io::stderr(), "{reason}");
    }
    !is_held
}
