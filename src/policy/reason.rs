//! The drain reason: one ASCII line whose first 20 characters, all that `sinfo -R` shows, name the fault.

use std::cmp::Reverse;

use crate::model::{Certainty, Evidence, Hold, Remedy, printable};

pub const PREFIX: &str = "gpuvet: ";
/// Other nodes count the reasons that contain this against the drain budget.
pub const INFERRED: &str = ", inferred";

/// The hold that speaks for the node: the gravest and, among those, the likeliest cause of the rest.
///
/// A site check that fails because a GPU has failed must not hide that, nor stand in the way of its repair.
pub fn leading(holds: &[Hold]) -> Option<&Hold> {
    holds.iter().max_by_key(|hold| {
        (
            hold.drain.remedy != Remedy::Wait && !hold.is_beside_repairs(),
            hold.drain.remedy,
            hold.drain.certainty,
            hold.symptom.rank(),
            Reverse(hold.serial),
        )
    })
}

pub fn all_inferred(holds: &[Hold]) -> bool {
    holds
        .iter()
        .all(|hold| hold.drain.certainty == Certainty::Inferred)
}

pub fn reason(holds: &[Hold]) -> Option<String> {
    let hold = leading(holds)?;
    let remedy = match (hold.drain.remedy, hold.drain.evidence) {
        (Remedy::Wait, _) => "should clear by itself".into(),
        (Remedy::Service, Evidence::Event) => "needs service, then gpuvet clear".into(),
        (remedy, _) => format!("needs {remedy}"),
    };
    let certainty = if all_inferred(holds) { INFERRED } else { "" };
    Some(printable(&format!(
        "{PREFIX}{}, {remedy}{certainty}",
        hold.symptom.headline()
    )))
}
