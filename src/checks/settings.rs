//! `settings`: a GPU is set up otherwise than it normally is, as a reset or a reboot can leave it.

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{Gpu, Mig, Normal, Reading, Setting, Signal, counted};

pub const RULES: &[Rule] = &[(Signal::Mig, mig)];

fn mig(gpu: &Gpu, node: &Node) -> RuleResult {
    let normal = node.known(gpu).and_then(|known| known.settings.mig);
    compare(gpu, node, normal, |read, normal| match (read, normal) {
        (Mig::Off, _) => "has MIG off, though it was on".into(),
        (Mig::On { .. }, Mig::Off) => "has MIG on, though it was off".into(),
        (Mig::On { instances }, Mig::On { instances: before }) => {
            format!(
                "has {}, down from {before}",
                counted(instances, "MIG instance")
            )
        }
    })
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
