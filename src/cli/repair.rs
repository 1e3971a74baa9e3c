//! `gpuvet repair`: reset, else reboot; then probe, verify and resume.

use std::fmt;
use std::io::Write;

use anyhow::bail;
use serde::Serialize;

use super::{Common, Exit, Node, Outcome};
use crate::hooks::{self, Process, Real};
use crate::model::Remedy;
use crate::policy::{Blocker, Event, Initiative, RepairStep, advice, reason};

const REPAIR: Event = Event::Repair(Initiative::ByHand);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    node: String,
    dry_run: bool,
    steps: Vec<String>,
    held: bool,
    outcome: String,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let node = common.own_node()?;
    let report = if arguments.dry_run {
        rehearse(&node)
    } else {
        carry_out(&node, common)?
    };
    common.output.show(&report)?;
    Ok(Exit::Success)
}

fn carry_out(node: &Node, common: &Common) -> anyhow::Result<Report> {
    let mut steps = Vec::new();
    let say = |step: &str| {
        if !common.output.json {
            let _ = writeln!(std::io::stderr(), "{}: {step}", node.name);
        }
        steps.push(step.to_owned());
    };
    let process = hooks::run(REPAIR, &mut Real::new(&node.name, &node.config, say));
    if let Some(blocker) = blocker(&process) {
        bail!("cannot repair {}: {blocker}", node.name);
    }
    Ok(Report {
        node: node.name.clone(),
        dry_run: false,
        steps,
        held: process.state.turns_jobs_away(&node.config.policy()),
        outcome: outcome(&process, node),
    })
}

fn rehearse(node: &Node) -> Report {
    let (process, dry_run) = node.dry_run(REPAIR);
    let mut steps = dry_run.steps();
    if let (Some(_), Some(RepairStep::Begin(method))) =
        (blocker(&process), process.task.repair_step)
    {
        steps.push(format!("run a {method}, once it is able to start"));
    }
    let outcome = match blocker(&process) {
        Some(blocker) => format!("dry run, nothing changed; it could not start now: {blocker}"),
        None if process.state.repair.is_some() => {
            "dry run, nothing changed; what follows depends on how the GPUs read afterwards".into()
        }
        None if steps.is_empty() => outcome(&process, node),
        None => "dry run, nothing changed".into(),
    };
    Report {
        node: node.name.clone(),
        dry_run: true,
        steps,
        held: process.state.turns_jobs_away(&node.config.policy()),
        outcome,
    }
}

/// Once the holds have ended, what keeps the node from resuming is no failure of the repair.
fn blocker(process: &Process) -> Option<&Blocker> {
    let blocker = process.task.blocker.as_ref();
    blocker.filter(|blocker| {
        !matches!(
            blocker,
            Blocker::ResumeIsOff | Blocker::Blind | Blocker::Unsettled
        )
    })
}

fn outcome(Process { state, .. }: &Process, node: &Node) -> String {
    match (&state.repair, reason::leading(&state.holds)) {
        (Some(attempt), _) => format!(
            "the {} is under way; the health check or another gpuvet repair verifies it",
            attempt.method
        ),
        (None, None) if state.awaits_resume() => {
            format!(
                "no holds; to resume it: {}",
                advice::resume_command(&node.name)
            )
        }
        (None, None) => "no holds; gpuvet keeps no job off it".into(),
        (None, Some(hold)) if hold.drain.remedy == Remedy::Wait => {
            format!(
                "held until this clears by itself: {}",
                hold.symptom.headline()
            )
        }
        (None, Some(hold)) => format!(
            "still held, and needs a person: {}. Next: {}",
            hold.symptom.headline(),
            advice::next_command(hold)
        ),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for step in self.steps.iter().filter(|_| self.dry_run) {
            writeln!(f, "{}: would {step}", self.node)?;
        }
        writeln!(f, "{}: {}", self.node, self.outcome)
    }
}
