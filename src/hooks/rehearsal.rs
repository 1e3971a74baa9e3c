//! `--dry-run`: the hook's own steps on a copy of the state, with the plan printed.

use std::io::Write;

use crate::hooks::act::{Effort, LocalNode};
use crate::model::{Mode, Policy, Record};
use crate::policy::{self, Trigger, reason};

pub fn print(node: &LocalNode, trigger: &Trigger) {
    let mut stdout = std::io::stdout().lock();
    for line in rehearse(node, trigger) {
        let _ = writeln!(stdout, "gpuvet: dry run: {line}");
    }
}

fn rehearse(node: &LocalNode, trigger: &Trigger) -> Vec<String> {
    let observation = match node.observe(node.unless_repairing(Effort::Quick)) {
        Ok(Some(observation)) => observation,
        Ok(None) => return vec![format!("{} has no NVIDIA GPU, so it would pass", node.name)],
        Err(error) => return vec![error.to_string()],
    };
    let mut state = node.state_after_any_resume();
    let policy: Policy = node.config.policy();
    let plan = policy::advance(&mut state, &observation, &policy, trigger, &node.name);

    let mut lines: Vec<String> = plan.results.blind_spots().map(str::to_owned).collect();
    lines.extend(plan.records.iter().map(Record::to_string));
    match reason::reason(&state.holds_in(plan.mode)) {
        None => lines.push(format!("{} would pass", node.name)),
        Some(reason) if plan.mode == Mode::DryRun => lines.push(format!(
            "outside dry-run mode, would drain {} with \"{reason}\"",
            node.name
        )),
        Some(reason) => {
            lines.push(format!("would drain {} with \"{reason}\"", node.name));
            if let Trigger::JobStarts(job) = trigger {
                lines.push(format!("would requeue job {} and exit 1", job.id));
            }
        }
    }
    lines
}
