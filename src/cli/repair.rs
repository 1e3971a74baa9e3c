//! `gpuvet repair`: reset, else reboot; then probe, verify and resume.

use std::cell::RefCell;
use std::fmt;
use std::io::Write;

use anyhow::Context;
use serde::Serialize;

use super::{Common, Exit, Outcome, advice, snapshot};
use crate::hooks::act::repair::{Initiative, Obstacle};
use crate::hooks::act::{Effort, LocalNode};
use crate::model::{Mode, Remedy, RepairMethod, State};
use crate::policy::repair::{self, Step};
use crate::policy::{self, Trigger, reason};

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
    let node = common.local_node()?;
    let report = if arguments.dry_run {
        rehearse(&node)?
    } else {
        carry_out(&node, common)?
    };
    common.output.show(&report)?;
    Ok(Exit::Success)
}

fn carry_out(node: &LocalNode, common: &Common) -> anyhow::Result<Report> {
    let steps = RefCell::new(Vec::new());
    let say = |step: &str| {
        if !common.output.json {
            let _ = writeln!(std::io::stderr(), "{}: {step}", node.name);
        }
        steps.borrow_mut().push(step.to_owned());
    };
    node.repair(Initiative::ByHand, &say)
        .with_context(|| format!("cannot repair {}", node.name))?;
    node.report_state_troubles();

    let state = node.state();
    let outcome = match &state.repair {
        Some(attempt) => format!(
            "the {} is under way; the health check or another gpuvet repair verifies it",
            attempt.method
        ),
        None if state.awaits_resume() => format!(
            "no holds; to resume it: {}",
            super::advice::resume_command(&node.name)
        ),
        None => standing(&state),
    };
    Ok(Report {
        node: node.name.clone(),
        dry_run: false,
        steps: steps.take(),
        held: !state.holds.is_empty(),
        outcome,
    })
}

fn standing(state: &State) -> String {
    match reason::leading(&state.holds) {
        None => "no holds; gpuvet keeps no job off it".into(),
        Some(hold) if hold.drain.remedy == Remedy::Wait => format!(
            "held until this clears by itself: {}",
            hold.symptom.headline()
        ),
        Some(hold) => format!(
            "still held, and needs a person: {}. Next: {}",
            hold.symptom.headline(),
            advice::next_command(hold)
        ),
    }
}

fn could_not_start(obstacle: Obstacle) -> String {
    format!("dry run, nothing changed; it could not start now: {obstacle}")
}

fn rehearse(node: &LocalNode) -> anyhow::Result<Report> {
    let mut seen = snapshot::take(node, Effort::Quick)?;
    policy::advance(
        &mut seen.state,
        &seen.observation,
        &seen.policy,
        &Trigger::Look,
        &node.name,
    );

    let settings = &node.config.repair;
    let step = repair::next_step(&seen.state, &seen.observation.now.boot, None);
    let is_barred = seen.state.mode(&seen.policy) == Mode::DryRun;
    let mut steps = match step {
        Step::Begin(RepairMethod::Reset) => vec![format!(
            "run {}, and reboot if that does not help",
            settings.reset_command
        )],
        Step::Begin(RepairMethod::Reboot) => vec![format!("run scontrol reboot {}", node.name)],
        Step::Verify(_) | Step::AwaitReboot | Step::Nothing => Vec::new(),
    };
    let outcome = match step {
        Step::Nothing | Step::AwaitReboot if is_barred => could_not_start(Obstacle::DryRun),
        Step::Nothing | Step::AwaitReboot => standing(&seen.state),
        Step::Begin(method) | Step::Verify(method) => {
            steps.push("probe the GPUs".into());
            steps.extend(
                settings
                    .verify_command
                    .as_ref()
                    .map(|command| format!("run {command}")),
            );
            steps.extend(
                settings
                    .resume
                    .then(|| "resume the node, if the drain is gpuvet's own".into()),
            );
            let clearance = match node.clearance(method, Initiative::ByHand) {
                _ if is_barred => Err(Obstacle::DryRun),
                _ if node.repair_is_running() => Err(Obstacle::Busy),
                // A real repair would drain it first.
                Err(Obstacle::InService) => node.ensure_no_jobs(),
                other => other,
            };
            match clearance {
                Ok(()) => "dry run, nothing changed".into(),
                Err(obstacle) => could_not_start(obstacle),
            }
        }
    };
    Ok(Report {
        node: node.name.clone(),
        dry_run: true,
        steps,
        held: !seen.state.holds.is_empty(),
        outcome,
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for step in self.steps.iter().filter(|_| self.dry_run) {
            writeln!(f, "{}: would {step}", self.node)?;
        }
        writeln!(f, "{}: {}", self.node, self.outcome)
    }
}
