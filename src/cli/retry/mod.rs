//! `gpuvet retry`: runs a command through srun, and again on a spare node after a GPU fault.

mod signals;

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::process::Command;
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::job::live;
use super::output::warn;
use super::{Common, Exit, Node, Outcome};
use crate::host::network;
use crate::model::QueuedJob;
use crate::policy::reason;
use crate::policy::retry::{
    self, Attempt, Drain, Ending, Environment, Failure, LOOK_AGAIN_AFTER, Next, Retry, SrunOptions,
    View, WAIT_FOR_CONTROLLER,
};
use crate::reports::fleet::study::Model;
use crate::slurm::{SlurmError, parse_time};
use signals::Relay;

/// As for a step that `--gpuvet=strict` refuses.
const TOO_FEW_HEALTHY_NODES: u8 = 75;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many of the job's nodes to keep idle, to take over from faulty ones
    #[arg(long, value_name = "N", default_value_t = 0)]
    spares: usize,
    /// Options for srun
    #[arg(allow_hyphen_values = true, value_name = "SRUN_OPTIONS")]
    options: Vec<OsString>,
    /// A command that resumes from its own latest checkpoint
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Arguments {
    fn options_and_command(&self) -> anyhow::Result<(SrunOptions, &[OsString])> {
        // After the first of srun's options, clap takes `--` and all that follows for more of them.
        let (options, command) = match self.options.iter().position(|word| word == "--") {
            Some(place) => (&self.options[..place], &self.options[place + 1..]),
            None => (&self.options[..], &self.command[..]),
        };
        if command.is_empty() {
            bail!("give the command after --, as in: gpuvet retry --spares 1 -- python train.py");
        }
        let words = options.iter().map(|word| word.to_str().map(str::to_owned));
        let words: Option<Vec<String>> = words.collect();
        let words = words.context("srun's options must be UTF-8")?;
        Ok((SrunOptions::parse(self.spares, &words)?, command))
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let (options, command) = arguments.options_and_command()?;
    let text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let environment = Environment(env::vars_os().filter_map(text).collect());
    let job = environment
        .get("SLURM_JOB_ID")
        .context("retry works inside an allocation: run it from a batch script or under salloc")?;
    let mut session = Session {
        job: job.to_owned(),
        // A mistake in the site's configuration must not keep a user's command from running.
        node: Node::open(common.options.node(), common.options.salvage()),
        relay: Relay::new()?,
        environment,
    };
    let status = session.run(&options, command)?;
    session.relay.share_the_commands_fate(status)?;
    Ok(Exit::Status(status))
}

fn is_ending(node: &Node, job: &str, restarts: u32) -> bool {
    node.slurm.allow(node.config.timeouts.slurm);
    let queued = node.slurm.queued_job(job).ok().flatten();
    queued.is_some_and(|queued| !queued.is_running(restarts))
}

struct Session {
    job: String,
    node: Node,
    relay: Relay,
    environment: Environment,
}

impl Session {
    fn run(&mut self, options: &SrunOptions, command: &[OsString]) -> anyhow::Result<u8> {
        let view = match self.first_look()? {
            ControlFlow::Continue(view) => view,
            ControlFlow::Break(status) => return Ok(status),
        };
        let mut retry = Retry::new(options, &view)?;
        let Some(mut attempt) = retry.first_attempt(&view) else {
            let bad = retry.bad_nodes();
            warn(format!("Too few nodes are left to start without {bad}."));
            return Ok(TOO_FEW_HEALTHY_NODES);
        };
        loop {
            let mut srun = self.srun(&attempt, options, command)?;
            let is_ending = || is_ending(&self.node, &self.job, view.job.restarts);
            let status = self.relay.run(&mut srun, is_ending);
            let status = status.context("cannot run srun")?;
            if status == 0 {
                return Ok(status);
            }
            match self.next_attempt(&mut retry, Failure::new(attempt, status)) {
                Some(next) => attempt = next,
                None => return Ok(status),
            }
        }
    }

    fn srun(
        &self,
        attempt: &Attempt,
        options: &SrunOptions,
        command: &[OsString],
    ) -> Result<Command, SlurmError> {
        let is_this_machine = |address: &str| network::is_this_machine(address) == Some(true);
        let launch = retry::launch(attempt, options, &self.environment, is_this_machine);
        let mut srun = self.node.slurm.command("srun")?;
        srun.args(launch.options).args(command);
        for (name, value) in launch.variables {
            match value {
                Some(value) => srun.env(name, value),
                None => srun.env_remove(name),
            };
        }
        Ok(srun)
    }

    /// Breaks with an exit status if a signal comes first.
    fn first_look(&mut self) -> anyhow::Result<ControlFlow<u8, View>> {
        let began = Instant::now();
        loop {
            let view = self.look();
            if let Some(status) = self.relay.ending() {
                return Ok(ControlFlow::Break(status));
            }
            match view {
                // salloc can return while the nodes are still booting.
                Ok(view) if view.job.state == "CONFIGURING" => thread::sleep(LOOK_AGAIN_AFTER),
                Ok(view) if !view.job.is_running(view.job.restarts) => {
                    bail!("job {} is not running", self.job)
                }
                Ok(view) if view.controller_has_just_restarted() => thread::sleep(LOOK_AGAIN_AFTER),
                Ok(view) => return Ok(ControlFlow::Continue(view)),
                Err(SlurmError::Command(..)) if began.elapsed() < WAIT_FOR_CONTROLLER => {
                    thread::sleep(LOOK_AGAIN_AFTER);
                }
                Err(error) => bail!("cannot ask Slurm about job {}: {error}", self.job),
            }
        }
    }

    fn next_attempt(&mut self, retry: &mut Retry, mut failure: Failure) -> Option<Attempt> {
        let failed = Instant::now();
        while self.relay.ending().is_none() {
            let view = self.look().ok();
            let next = retry.after(&mut failure, view.as_ref(), failed.elapsed());
            let bad = retry.bad_nodes();
            match next {
                _ if self.relay.ending().is_some() => {}
                Next::Wait => thread::sleep(LOOK_AGAIN_AFTER),
                Next::Run(attempt) => {
                    warn(format!("Trying again without {bad}."));
                    return Some(attempt);
                }
                Next::GiveUp(Ending::NoSpare) => {
                    warn(format!("Too few spares are left to go on without {bad}."));
                    break;
                }
                Next::GiveUp(Ending::NoController) => {
                    warn("Slurm's controller does not answer, so the command is not tried again.");
                    break;
                }
                Next::GiveUp(Ending::NotHardware | Ending::JobIsOver) => break,
            }
        }
        None
    }

    /// A job that the controller has forgotten is in no state, and so is not running.
    fn look(&self) -> Result<View, SlurmError> {
        let slurm = &self.node.slurm;
        slurm.allow(self.node.config.timeouts.slurm);
        let job = slurm.queued_job(&self.job)?.unwrap_or_default();
        let drains = match self.drains(&job) {
            // PrivateData=nodes
            Err(error) if error.refusal().is_some() => Vec::new(),
            drains => drains?,
        };
        let start = slurm.controller_start().ok();
        Ok(View {
            comment_can_serve: live::comment_can_serve(&self.node, &job)?,
            job,
            drains,
            controller_start: start.and_then(|start| parse_time(&start.0)),
            now: Timestamp::now(),
        })
    }

    fn drains(&self, job: &QueuedJob) -> Result<Vec<Drain>, SlurmError> {
        let drains = live::drains(&self.node, std::slice::from_ref(job))?;
        if drains.is_empty() {
            return Ok(Vec::new());
        }
        let held = ["SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"]
            .into_iter()
            .find_map(|name| self.environment.number(name));
        let gres = self.node.slurm.gres_of_nodes()?;
        let drain = |(node, why): (String, String)| {
            let row = gres
                .lines()
                .find(|row| row.split(' ').next() == Some(&node));
            let models = Model::from_sinfo(row.unwrap_or_default());
            let installed: usize = models.iter().map(|model| model.gpus() as usize).sum();
            Drain {
                node,
                is_shared: held.unwrap_or(0) < installed,
                is_inferred: why.contains(reason::INFERRED),
            }
        };
        Ok(drains.into_iter().map(drain).collect())
    }
}
