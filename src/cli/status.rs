//! `gpuvet status`: what holds this node, since when, and what happens next. It does not probe.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::output::{BAD, GOOD, STRONG, WARNING, local_time};
use super::{Common, Exit, Outcome, advice};
use crate::hooks::act::LocalNode;
use crate::hooks::act::repair::{Initiative, Obstacle};
use crate::model::{Certainty, Check, GpuId, Hold, JobId, Mode, NodeView, Remedy, State, counted};
use crate::policy::drain::{self, DrainOwner};
use crate::policy::repair::Step;
use crate::policy::{operator, reason};

#[derive(Serialize)]
struct Status {
    node: String,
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
    common.output.show(&Status::of(&common.local_node()?))?;
    Ok(Exit::Success)
}

impl Status {
    fn of(node: &LocalNode) -> Self {
        let mut state = node.state().clone();
        let asked =
            (!state.holds.is_empty() || state.awaits_resume()).then(|| node.slurm.node(&node.name));
        let view = asked.as_ref().and_then(|answer| answer.as_ref().ok());

        // The next hook would find these two out, so the saved state alone would mislead.
        operator::end_pause_if_due(&mut state, Timestamp::now());
        if let Some(view) = view {
            drain::accept_resume(&mut state, view);
        }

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
        let (next, command) = outlook(node, &state, view).unzip();
        Self {
            node: node.name.clone(),
            mode: state.mode(&node.config.policy()),
            held: !state.holds.is_empty(),
            paused_until: state.pause.map(|pause| pause.until),
            last_look: state.last_inspection.as_ref().map(|look| look.wall),
            holds: state
                .holds
                .iter()
                .map(|hold| line(hold, false))
                .chain(would_hold)
                .collect(),
            reason: reason::reason(&state.holds),
            storm: state.storm,
            slurm: view.map(|view| InSlurm {
                standing: drain::standing(&state, view),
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
            next,
            command: command.flatten(),
        }
    }
}

/// What happens by itself, and what a person can run. `None` if all is well.
fn outlook(
    node: &LocalNode,
    state: &State,
    view: Option<&NodeView>,
) -> Option<(String, Option<String>)> {
    let repair = &node.config.repair;
    let standing = view.map(|view| drain::standing(state, view));
    let is_dry_run = state.mode(&node.config.policy()) == Mode::DryRun;
    let Some(hold) = reason::leading(&state.holds) else {
        let next = match standing? {
            DrainOwner::Nobody | DrainOwner::SomebodyElse => return None,
            DrainOwner::Us if is_dry_run => "nothing: dry-run mode resumes no node",
            DrainOwner::Us if !repair.resume => "nothing, as repair.resume is off",
            DrainOwner::Us if state.blind => {
                "the health check resumes the node once it can read NVML and the kernel log"
            }
            DrainOwner::Us => "the health check resumes the node",
        };
        return Some((next.into(), Some(advice::resume_command(&node.name))));
    };

    let unaided = |next: &str| Some((next.into(), None));
    let next = match node.next_repair_step(view) {
        _ if is_dry_run => return unaided("nothing: in dry-run mode, holds keep no job away"),
        _ if node.repair_is_running() => return unaided("a repair is running now"),
        _ if state.storm => {
            let next = "the node takes jobs until drain.budget has room, and then drains";
            let command = "sinfo -R, to see what the drained nodes have in common";
            return Some((next.into(), Some(command.into())));
        }
        Ok(Step::AwaitReboot) => {
            return unaided("Slurm reboots the node, then the health check verifies it");
        }
        Ok(Step::Verify(method)) => format!("the health check verifies the {method}"),
        _ if standing == Some(DrainOwner::SomebodyElse) => {
            "the other reason stays; if the node is resumed, these holds drain it again".into()
        }
        _ if standing == Some(DrainOwner::Nobody) => "the next hook drains the node".into(),
        Ok(Step::Begin(method)) if repair.allow.permits(method) => {
            match view.map(|_| node.clearance(method, Initiative::Automatic)) {
                Some(Err(obstacle @ Obstacle::TooManyOut)) => {
                    format!("no {method} yet: {obstacle}")
                }
                _ => format!("the health check starts a {method} once no job is left"),
            }
        }
        _ if hold.drain.remedy == Remedy::Wait => {
            "the health check ends the hold once the node reads well".into()
        }
        _ => "nothing, until a person acts".into(),
    };
    Some((next, Some(advice::next_command(hold))))
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{STRONG}{}{STRONG:#}: ", self.node)?;
        match self.held {
            true => write!(f, "{BAD}held{BAD:#}")?,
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
                " (last looked at {}, {} running)",
                local_time(time),
                counted(self.jobs.len(), "job")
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
