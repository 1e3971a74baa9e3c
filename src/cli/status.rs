//! `gpuvet status`: what holds this node, since when, and what happens next. It does not probe.

use std::fmt;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::node::AnotherMachine;
use super::nodes::StatusFromAfar;
use super::{Common, Exit, Outcome};
use crate::cli::Node;
use crate::hooks::watcher;
use crate::model::{Certainty, Check, GpuId, Hold, JobId, Mode, Remedy, counted};
use crate::policy::{self, DrainOwner, Event, advice, reason};
use crate::reports::style::{BAD, GOOD, STRONG, WARNING, local_time};

#[derive(Serialize)]
struct Status {
    node: String,
    source: &'static str,
    mode: Mode,
    held: bool,
    paused_until: Option<Timestamp>,
    last_look: Option<Timestamp>,
    holds: Vec<HoldLine>,
    reason: Option<String>,
    storm: bool,
    /// Null when the controller was not asked, or did not answer.
    slurm: Option<InSlurm>,
    slurm_error: Option<String>,
    jobs: Vec<JobId>,
    watched: bool,
    next: Option<String>,
    command: Option<String>,
}

#[derive(Serialize)]
struct HoldLine {
    check: Check,
    message: String,
    gpu: Option<GpuId>,
    remedy: Remedy,
    certainty: Certainty,
    since: Timestamp,
    dry_run: bool,
}

#[derive(Serialize)]
struct InSlurm {
    standing: DrainOwner,
    reason: Option<String>,
}

pub fn run(common: &Common) -> Outcome {
    let refusal = match common.own_node() {
        Ok(node) => {
            common.output.show(&Status::of(&node))?;
            return Ok(Exit::Success);
        }
        Err(refusal) => refusal,
    };
    // An ordinary user cannot read the state, which alone says which node this is.
    let may_be_elsewhere = refusal.is::<AnotherMachine>() || !rustix::process::geteuid().is_root();
    let Some(name) = common.options.other_name().filter(|_| may_be_elsewhere) else {
        return Err(refusal);
    };
    let status = StatusFromAfar::ask(name, &common.options.load_if_permitted()?);
    common.output.show(&status.context(refusal)?)?;
    Ok(Exit::Success)
}

impl Status {
    fn of(node: &Node) -> Self {
        // The next hook may find a pause over or a hold resumed, so the saved state alone would mislead.
        let (process, dry_run) = node.dry_run(Event::Status);
        let (state, policy) = (&process.state, node.config.policy());
        let is_of_interest =
            !state.holds.is_empty() || !node.state.holds.is_empty() || node.state.awaits_resume();
        let asked = is_of_interest.then(|| node.slurm.node(&node.name));
        let view = asked.as_ref().and_then(|answer| answer.as_ref().ok());

        let line = |hold: &Hold, dry_run| HoldLine {
            check: hold.symptom.signal.check(),
            message: hold.symptom.message(),
            gpu: hold.symptom.gpu.clone(),
            remedy: hold.drain.remedy,
            certainty: hold.drain.certainty,
            since: hold.raised.wall,
            dry_run,
        };
        let would_hold = state.dry_run_holds.iter().map(|hold| line(hold, true));
        let (next, command) =
            advice::next(state, &process.task, &dry_run.withheld, &node.name).unzip();
        Self {
            node: node.name.clone(),
            source: "node",
            mode: state.mode(&policy),
            held: state.turns_jobs_away(&policy),
            paused_until: state.pause.map(|pause| pause.until),
            last_look: node.state.last_inspection.as_ref().map(|look| look.wall),
            holds: state
                .holds
                .iter()
                .map(|hold| line(hold, false))
                .chain(would_hold)
                .collect(),
            reason: reason::reason(&state.holds),
            storm: state.is_in_a_storm(),
            slurm: view.map(|view| InSlurm {
                standing: policy::owner(&node.state, view),
                reason: view.outage.as_ref().map(|outage| outage.reason.clone()),
            }),
            slurm_error: asked
                .as_ref()
                .and_then(|answer| Some(answer.as_ref().err()?.to_string())),
            jobs: state
                .runs
                .iter()
                .filter(|run| run.ended.is_none())
                .map(|run| run.job)
                .collect(),
            watched: watcher::is_running(&node.config.paths),
            next,
            command: command.flatten(),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{STRONG}{}{STRONG:#}: ", self.node)?;
        match self.held {
            true => write!(f, "{BAD}held{BAD:#}")?,
            false if self.reason.is_some() => {
                write!(f, "{WARNING}takes jobs despite a hold{WARNING:#}")?
            }
            false if self.last_look.is_none() => write!(f, "nothing is known")?,
            false => write!(f, "{GOOD}no holds{GOOD:#}")?,
        }
        match (self.paused_until, self.mode) {
            (Some(until), _) => write!(
                f,
                ", {WARNING}paused{WARNING:#} until {}",
                local_time(until)
            )?,
            (None, Mode::DryRun) => write!(f, ", in {WARNING}dry-run mode{WARNING:#}")?,
            (None, Mode::Enforce) => {}
        }
        match self.last_look {
            Some(time) => writeln!(
                f,
                " (last checked {}, {} running, {})",
                local_time(time),
                counted(self.jobs.len(), "job"),
                if self.watched {
                    "watched"
                } else {
                    "not watched"
                }
            )?,
            None => writeln!(f, " (no hook has run here yet)")?,
        }

        for hold in &self.holds {
            let kind = if hold.dry_run { "would hold" } else { "since" };
            writeln!(
                f,
                "  {kind} {}  {:7}  {}: {}",
                local_time(hold.since),
                hold.remedy,
                hold.check,
                hold.message
            )?;
        }
        let in_slurm = self
            .slurm
            .as_ref()
            .map(|slurm| match (slurm.standing, &slurm.reason) {
                (DrainOwner::SomebodyElse, Some(reason)) => {
                    format!("out under somebody else's reason: {reason}")
                }
                (_, Some(reason)) => format!("drained: {reason}"),
                (_, None) => "in service".into(),
            });
        let rows = [
            ("Slurm:", in_slurm.as_ref().or(self.slurm_error.as_ref())),
            ("Next:", self.next.as_ref()),
            ("Run:", self.command.as_ref()),
        ];
        rows.iter()
            .filter_map(|(label, text)| Some((label, (*text)?)))
            .try_for_each(|(label, text)| writeln!(f, "{label:6} {text}"))
    }
}
