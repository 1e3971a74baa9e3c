//! `settings`: a GPU is set up otherwise than it normally is, as a reset or a reboot can leave it.

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{Drain, Gpu, Mig, Normal, Reading, Remedy, Setting, Signal, counted};

pub const RULES: &[Rule] = &[(Signal::Mig, mig)];

fn mig(gpu: &Gpu, node: &Node) -> RuleResult {
    let normal = node.known(gpu).and_then(|known| known.settings.mig);
    if let Some(before @ Mig::On { .. }) = normal.map(Normal::last_shown)
        && must_come_back(gpu, node)
    {
        let read = *Mig::read(gpu).or_why_not()?;
        if read.departs_from(before) {
            // A service may set MIG up at boot, but none does after a reset.
            let is_early = node.now.uptime.since_boot() < node.policy.boot_grace;
            let remedy = if is_early {
                Remedy::Wait
            } else {
                Remedy::Service
            };
            return Problem::new("lost its MIG set-up in a repair")
                .detail(format!("it {}", describe_mig(read, before)))
                .drain(Drain::live(remedy).inferred());
        }
    }
    compare(gpu, node, normal, describe_mig)
}

/// A reset or a reboot destroys MIG instances, and Slurm would go on handing them out.
fn must_come_back(gpu: &Gpu, node: &Node) -> bool {
    let may_have_been_repaired = match &node.state.repair {
        Some(ours) => ours.has_reached_the_gpus(node.now),
        None => node.state.is_out_for_repair(),
    };
    may_have_been_repaired || node.state.is_held_for(Signal::Mig, &gpu.id)
}

fn describe_mig(read: Mig, normal: Mig) -> String {
    match (read, normal) {
        (Mig::Off, _) => "has MIG off, though it was on".into(),
        (Mig::On { .. }, Mig::Off) => "has MIG on, though it was off".into(),
        (Mig::On { instances }, Mig::On { instances: before }) => {
            format!(
                "has {}, down from {before}",
                counted(instances, "MIG instance")
            )
        }
    }
}

/// `describe` is given the reading, and then the normal value.
fn compare<T: Setting>(
    gpu: &Gpu,
    node: &Node,
    normal: Option<Normal<T>>,
    describe: fn(T, T) -> String,
) -> RuleResult {
    let read = match T::read(gpu) {
        Reading::Unsupported if normal.is_none() => return Ok(Outcome::NotApplicable),
        reading => *reading.or_why_not()?,
    };
    match normal.map(|normal| normal.after(read, node.state.running_time()).value) {
        Some(normal) if normal != read => Problem::new(describe(read, normal)).warn(),
        _ => Ok(Outcome::Good),
    }
}
