//! `thermal`: the hardware is slowing itself down. Idling and power caps are normal, and left out.

use itertools::Itertools;

use super::{Complaint, Node, Outcome, Rule, Ruling};
use crate::model::{Gpu, Signal};

pub const RULES: &[Rule] = &[(Signal::Throttling, throttling)];

const HARDWARE_REASONS: [(u64, &str); 3] = [
    (0x40, "overheating"),
    (0x80, "the power brake"),
    (0x8, "a hardware slowdown"),
];

fn throttling(gpu: &Gpu, _: &Node) -> Ruling {
    let reasons = gpu.condition.clock_reasons.or_why_not()?;
    let active = HARDWARE_REASONS
        .iter()
        .filter(|(bit, _)| reasons & bit != 0)
        .map(|(_, name)| name)
        .join(" and ");
    if active.is_empty() {
        return Ok(Outcome::Good);
    }
    let complaint = Complaint::new(format!("is slowed by {active}"));
    match gpu.condition.celsius.value() {
        Some(celsius) => complaint.detail(format!("{celsius} C")).warn(),
        None => complaint.warn(),
    }
}
