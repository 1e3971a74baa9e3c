//! Repairs the node: reset or reboot, probe, verify, and only then resume.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use super::{Effort, LocalNode, Role};
use crate::host::sysfs::{self, NoClock};
use crate::host::{Deadline, Lock, process};
use crate::model::config::{Allow, CommandLine};
use crate::model::{Mode, NodeView, RepairMethod};
use crate::policy::drain::{self, DrainOwner};
use crate::policy::repair::{self, Failure, Progress, Step};
use crate::policy::{Trigger, budget};
use crate::slurm::SlurmError;

const LOCK: &str = "repair.lock";
const RESET_LIMIT: Duration = Duration::from_secs(10 * 60);
/// The longest run of `dcgmi diag` takes more than an hour on eight GPUs.
const VERIFY_LIMIT: Duration = Duration::from_secs(3 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Initiative {
    /// Bound by `repair.allow` and the budget, and keeps off nodes that somebody else has drained.
    Automatic,
    ByHand,
}

#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("another repair is running; gpuvet status shows when it has ended")]
    Busy,
    #[error("cannot take the repair lock: {0}")]
    Lock(io::Error),
    #[error("the node is in dry-run mode or paused")]
    DryRun,
    #[error("the node is not drained, so a job could start at any moment")]
    InService,
    #[error("somebody else has drained the node")]
    ForeignDrain,
    #[error("the node still has jobs: {0}")]
    Jobs(String),
    #[error("repair.allow does not permit a {0}")]
    NotAllowed(RepairMethod),
    #[error("more than drain.budget nodes are out, so the cause may be common")]
    TooManyOut,
    #[error("Slurm refused the reboot, as it does when slurm.conf has no RebootProgram: {0}")]
    RebootRefused(SlurmError),
    #[error(transparent)]
    Slurm(#[from] SlurmError),
    #[error(transparent)]
    Clock(#[from] NoClock),
}

impl LocalNode {
    pub fn repair_is_running(&self) -> bool {
        Lock::is_held(&self.run_file(LOCK))
    }

    pub fn next_repair_step(&self, view: Option<&NodeView>) -> Result<Step, NoClock> {
        Ok(repair::next_step(
            &self.state(),
            &sysfs::now(&self.config.paths)?.boot,
            view,
        ))
    }

    /// Asks Slurm afresh whether the GPUs may be touched now.
    pub fn clearance(&self, method: RepairMethod, initiative: Initiative) -> Result<(), Obstacle> {
        let is_automatic = initiative == Initiative::Automatic;
        let allow = if is_automatic {
            self.config.repair.allow
        } else {
            Allow::Reboot
        };
        if !allow.permits(method) {
            return Err(Obstacle::NotAllowed(method));
        }
        match drain::standing(&self.state(), &self.slurm.node(&self.name)?) {
            DrainOwner::Nobody => return Err(Obstacle::InService),
            DrainOwner::SomebodyElse if is_automatic => return Err(Obstacle::ForeignDrain),
            DrainOwner::Us | DrainOwner::SomebodyElse => {}
        }
        self.ensure_no_jobs()?;
        if is_automatic && budget::too_many_out(&self.cluster()?, self.config.drain.budget) {
            return Err(Obstacle::TooManyOut);
        }
        Ok(())
    }

    pub fn ensure_no_jobs(&self) -> Result<(), Obstacle> {
        let jobs = self.slurm.jobs_on(&self.name)?;
        if jobs.is_empty() {
            Ok(())
        } else {
            Err(Obstacle::Jobs(jobs.join(", ")))
        }
    }

    /// Goes as far as it can now. After a reboot, the health check takes the repair up again.
    pub fn repair(&self, initiative: Initiative, say: &dyn Fn(&str)) -> Result<(), Obstacle> {
        let lock = Lock::take(
            &self.run_file(LOCK),
            Deadline::after(Duration::from_secs(1)),
        )
        .map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => Obstacle::Busy,
            _ => Obstacle::Lock(error),
        })?;
        say("probing the GPUs");
        self.look(Effort::Quick, &Trigger::Look);
        let repair = Repair {
            node: self,
            lock,
            initiative,
            say,
        };
        // Each failure makes the remedy graver, so this ends: reset, verify, reboot.
        loop {
            if self.state().mode(&self.config.policy()) == Mode::DryRun {
                return Err(Obstacle::DryRun);
            }
            self.slurm.allow(self.config.timeouts.slurm);
            let view = self.enforce(Role::Repair);
            match self.next_repair_step(view.as_ref())? {
                Step::Begin(RepairMethod::Reset) => repair.reset()?,
                Step::Begin(RepairMethod::Reboot) if repair.would_loop(view.as_ref())? => {
                    let why = "the node has no record of it, and the fault is still there";
                    repair.fail(RepairMethod::Reboot, Failure::NoCure(why.into()));
                }
                Step::Begin(RepairMethod::Reboot) => return repair.reboot(),
                Step::Verify(method) if repair.verify(method)? => {}
                Step::Verify(_) | Step::AwaitReboot | Step::Nothing => return Ok(()),
            }
        }
    }
}

struct Repair<'a> {
    node: &'a LocalNode,
    lock: Lock,
    initiative: Initiative,
    say: &'a dyn Fn(&str),
}

impl Repair<'_> {
    fn begin(&self, method: RepairMethod) -> Result<(), Obstacle> {
        let node = self.node;
        node.clearance(method, self.initiative)?;
        if node.config.drain.command.is_some() {
            (self.say)("waiting for drain.command to finish");
            node.or_complain(
                "wait any longer for drain.command",
                node.await_drain_command(),
            );
            node.slurm.allow(node.config.timeouts.slurm);
            node.clearance(method, self.initiative)?;
        }
        let boot = sysfs::now(&node.config.paths)?.boot;
        node.record(|state| repair::begin(state, method, &boot));
        // Somebody may have cleared or paused the node meanwhile, and then no prolog keeps jobs away.
        if node.state().repair.is_none() {
            return Err(Obstacle::InService);
        }
        Ok(())
    }

    /// The command outlives a repair that is killed, so it holds the lock too, as its empty input.
    fn run(&self, line: &CommandLine, limit: Duration) -> Result<(), String> {
        (self.say)(&format!("running {line}"));
        let mut command = self.node.site_command(line);
        let input = self.lock.share().map_or(Stdio::null(), Stdio::from);
        process::run_with_input(&mut command, input, Deadline::after(limit))
            .map(drop)
            .map_err(|error| format!("{} {error}", line.program.display()))
    }

    fn fail(&self, method: RepairMethod, failure: Failure) {
        (self.say)(&format!("the {method} did not help: {}", failure.why()));
        self.node
            .record(|state| repair::fail(state, method, failure));
    }

    fn reset(&self) -> Result<(), Obstacle> {
        self.begin(RepairMethod::Reset)?;
        match self.run(&self.node.config.repair.reset_command, RESET_LIMIT) {
            Ok(()) => self.node.update(|state, _| repair::carried_out(state)),
            Err(why) => self.fail(RepairMethod::Reset, Failure::NoCure(why)),
        }
        Ok(())
    }

    fn would_loop(&self, view: Option<&NodeView>) -> Result<bool, NoClock> {
        let boot = sysfs::now(&self.node.config.paths)?.boot;
        let has_forgotten = |view| repair::has_forgotten_a_reboot(&self.node.state(), &boot, view);
        Ok(self.initiative == Initiative::Automatic && view.is_some_and(has_forgotten))
    }

    fn reboot(&self) -> Result<(), Obstacle> {
        self.begin(RepairMethod::Reboot)?;
        (self.say)("asking Slurm to reboot the node");
        match self.node.slurm.reboot(&self.node.name) {
            Err(error) if error.refusal().is_some() => {
                // A person's reboot must still end the hold.
                let refusal = Obstacle::RebootRefused(error);
                self.node.record(|state| {
                    repair::abandon(state, RepairMethod::Reboot, refusal.to_string())
                });
                Err(refusal)
            }
            other => Ok(other?),
        }
    }

    /// Returns whether the repair was settled, one way or the other.
    fn verify(&self, method: RepairMethod) -> Result<bool, Obstacle> {
        let mut progress = self.probe(method);
        if let (Progress::Cured, Some(command)) =
            (&progress, &self.node.config.repair.verify_command)
        {
            // A pause or a storm can have let jobs in since the repair began.
            self.node.slurm.allow(self.node.config.timeouts.slurm);
            self.node.ensure_no_jobs()?;
            if let Err(why) = self.run(command, VERIFY_LIMIT) {
                self.fail(method, Failure::FailedVerification(why));
                return Ok(true);
            }
            // Load can bring a fault back that an idle GPU hides.
            progress = self.probe(method);
        }
        match progress {
            Progress::Cured => self.node.record(|state| repair::succeed(state, method)),
            Progress::Persists(faults) => self.fail(method, Failure::Persists(faults)),
            Progress::TooEarly => return Ok(false),
        }
        Ok(true)
    }

    fn probe(&self, method: RepairMethod) -> Progress {
        (self.say)(&format!("probing the GPUs after the {method}"));
        match self.node.look(Effort::QuickWithRetry, &Trigger::Look) {
            Some(plan) => repair::progress(&self.node.state(), &plan.results, method),
            None => Progress::TooEarly,
        }
    }
}
