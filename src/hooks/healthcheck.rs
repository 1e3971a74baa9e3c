//! Between and during jobs: find faults, retry what did not land, start repairs, and resume.

use std::process::{Command, Stdio};
use std::time::Duration;

use super::is_enforcing;
use crate::hooks::act::repair::{Initiative, Obstacle};
use crate::hooks::act::{Effort, LocalNode, Retries, Role};
use crate::host::NodeOptions;
use crate::host::process;
use crate::model::NodeView;
use crate::policy::Trigger;
use crate::policy::repair::Step;

/// Slurm kills a health check after 60 s, and a drain needs some of that.
const LONGEST_SAFE_PROBE: Duration = Duration::from_secs(40);

pub fn run(node: &LocalNode, options: &NodeOptions) {
    if node.config.timeouts.probe > LONGEST_SAFE_PROBE {
        act_on_the_log(node);
    }
    let plan = node.look(node.unless_repairing(Effort::Quick), &Trigger::Look);
    if !is_enforcing(node) {
        return;
    }
    // A node goes back into service only on the word of a probe that could see.
    let could_see = plan.is_some_and(|plan| plan.results.saw_enough());
    let view = node.enforce(if could_see {
        Role::HealthCheck
    } else {
        Role::JobHook
    });
    node.notify_victims();
    if view.is_some_and(|view| is_ready_for_repair(node, &view)) {
        start_repair(node, options);
    }
    node.write_comments(Retries::Include);
}

/// The faults that hang a driver are logged too, and must not be lost with a run that is killed in its probe.
fn act_on_the_log(node: &LocalNode) {
    // Until a probe has named the GPUs, a hold could not say which one it is about.
    if node.state().gpus.is_empty() {
        return;
    }
    let plan = node.look(Effort::LogOnly, &Trigger::Look);
    if is_enforcing(node) && plan.is_some_and(|plan| !plan.new_holds.is_empty()) {
        node.enforce(Role::JobHook);
        node.notify_victims();
        node.slurm.allow(node.config.timeouts.slurm);
    }
}

fn is_ready_for_repair(node: &LocalNode, view: &NodeView) -> bool {
    match node.next_repair_step(Some(view)) {
        _ if node.repair_is_running() => false,
        Ok(Step::Verify(_)) => true,
        Ok(Step::Begin(method)) => match node.clearance(method, Initiative::Automatic) {
            Err(obstacle @ (Obstacle::TooManyOut | Obstacle::Slurm(_))) => {
                node.complain(format_args!("no repair yet: {obstacle}"));
                false
            }
            other => other.is_ok(),
        },
        _ => false,
    }
}

/// Slurm ends a health check after 60 s, and a repair takes longer.
fn start_repair(node: &LocalNode, options: &NodeOptions) {
    let mut command = Command::new(process::THIS_PROGRAM);
    command.args(["--internal-repair", "--node", &node.name]);
    if let Some(config) = &options.config {
        command.arg("--config").arg(config);
    }
    node.or_complain(
        "start a repair",
        process::detach(&mut command, Stdio::null(), None),
    );
}

pub fn repair(node: &LocalNode) {
    node.or_complain(
        "finish the repair",
        node.repair(Initiative::Automatic, &|_| {}),
    );
}
