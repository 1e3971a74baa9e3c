//! `gpuvet clear`: an administrator's word that the node is sound. It needs no controller.

use std::fmt;

use serde::Serialize;

use super::{Common, Exit, Outcome};
use crate::hooks::Process;
use crate::model::{Record, Release, counted};
use crate::policy::{Event, advice};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Also forget which GPUs and links the node had, after a planned change
    #[arg(long)]
    baseline: bool,
}

#[derive(Serialize)]
struct Cleared {
    node: String,
    cleared: Vec<String>,
    baseline_forgotten: bool,
    awaits_resume: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let node = common.own_node()?;
    let forgets_baseline = arguments.baseline;
    let process = match node.is_unused() {
        true => Process::default(),
        false => node.overrule(Event::Clear { forgets_baseline })?,
    };
    let headline = |record: Record| match record {
        Record::Released {
            hold,
            why: Release::Cleared,
            ..
        } => Some(hold.symptom.headline()),
        _ => None,
    };
    common.output.show(&Cleared {
        node: node.name.clone(),
        cleared: process.records.into_iter().filter_map(headline).collect(),
        baseline_forgotten: arguments.baseline,
        awaits_resume: process.state.awaits_resume(),
    })?;
    Ok(Exit::Success)
}

impl fmt::Display for Cleared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let baseline = if self.baseline_forgotten {
            ", and forgot the baseline"
        } else {
            ""
        };
        writeln!(
            f,
            "{}: cleared {}{baseline}",
            self.node,
            counted(self.cleared.len(), "hold")
        )?;
        self.cleared
            .iter()
            .try_for_each(|fault| writeln!(f, "  {fault}"))?;
        if self.awaits_resume {
            writeln!(f, "A fault that can still be read will be held again.")?;
            let resume = advice::resume_command(&self.node);
            writeln!(f, "To resume the node now: {resume}")?;
        }
        Ok(())
    }
}
