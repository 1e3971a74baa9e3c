//! `processes`: a GPU is occupied by a process that no job accounts for.
//!
//! Which processes those are depends on the job that starts or ends, so `policy::leftovers` finds them
//! and leaves them in the state.

use itertools::Itertools;

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{Drain, Gpu, Leftover, OnLeftover, Remedy, Signal, Standing};

pub const RULES: &[Rule] = &[(Signal::Leftovers, leftovers)];

const MOST_NAMED: usize = 4;

fn leftovers(gpu: &Gpu, node: &Node) -> RuleResult {
    let Some(are_hidden) = node.hardware.host.processes_hidden else {
        return Ok(Outcome::NotApplicable);
    };
    let listed = gpu.processes.or_why_not()?;
    let is_here = |left: &&Leftover| listed.iter().any(|it| left.is(&gpu.id, it, &node.now.boot));
    let left = node.state.leftovers.iter().filter(is_here).collect_vec();
    if left.is_empty() {
        return match are_hidden {
            true => Err("the node's other processes are hidden".into()),
            false => Ok(Outcome::Good),
        };
    }

    let problem = |summary| Problem::new(summary).detail(name(&left));
    let will_not_die = |left: &&Leftover| left.standing == Standing::WillNotDie;
    if node.policy.leftover == OnLeftover::Kill && left.iter().any(will_not_die) {
        return problem("has a process that will not die")
            .drain(Drain::live(Remedy::Reboot).inferred());
    }
    let problem = problem("has a leftover process");
    let drains = |left: &&Leftover| left.is_confirmed() && node.policy.drains_for(left);
    match left.iter().any(drains) {
        true => problem.drain(Drain::live(Remedy::Service).inferred()),
        false => problem.warn(),
    }
}

fn name(left: &[&Leftover]) -> String {
    let named = left.iter().take(MOST_NAMED).map(|left| left.describe());
    let more = left.len().saturating_sub(MOST_NAMED);
    let rest = (more > 0).then(|| format!("and {more} more"));
    named.chain(rest).join("; ")
}
