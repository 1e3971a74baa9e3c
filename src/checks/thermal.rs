//! `thermal`: a GPU is hotter than it has ever been, or the hardware is slowing itself down.

use itertools::Itertools;

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{Gpu, Signal};

pub const RULES: &[Rule] = &[
    (Signal::Temperature, temperature),
    (Signal::Throttling, throttling),
];

/// Most looks find the GPU idle, so a record below this shows only that one has met it under load.
const HOT_CELSIUS: u32 = 85;
const NOTABLE_RISE: u32 = 5;

/// Idling and power caps are normal, and left out.
const HARDWARE_REASONS: [(u64, &str); 3] = [
    (0x40, "overheating"),
    (0x80, "the power brake"),
    (0x8, "a hardware slowdown"),
];

fn temperature(gpu: &Gpu, node: &Node) -> RuleResult {
    let celsius = *gpu.condition.celsius.or_why_not()?;
    match node.known(gpu).and_then(|known| known.hottest_celsius) {
        Some(before)
            if celsius >= HOT_CELSIUS && celsius.saturating_sub(before) >= NOTABLE_RISE =>
        {
            Problem::new("is hotter than ever before")
                .detail(format!("{celsius} C, up from {before} C"))
                .warn()
        }
        _ => Ok(Outcome::Good),
    }
}

fn throttling(gpu: &Gpu, _: &Node) -> RuleResult {
    let reasons = gpu.condition.clock_reasons.or_why_not()?;
    let active = HARDWARE_REASONS
        .iter()
        .filter(|(bit, _)| reasons & bit != 0)
        .map(|(_, name)| name)
        .join(" and ");
    if active.is_empty() {
        return Ok(Outcome::Good);
    }
    let problem = Problem::new(format!("is slowed by {active}"));
    match gpu.condition.celsius.value() {
        Some(celsius) => problem.detail(format!("{celsius} C")).warn(),
        None => problem.warn(),
    }
}
