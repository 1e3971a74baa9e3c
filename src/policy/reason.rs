//! The drain reason: one ASCII line whose first 20 characters, all that `sinfo -R` shows, name the fault.

use std::cmp::Reverse;

use crate::model::{Certainty, Evidence, Hold, Remedy, printable};

pub const PREFIX: &str = "gpuvet: ";
/// Other nodes count the reasons that contain this against the drain budget.
pub const INFERRED: &str = ", inferred";
pub const REBOOT_ISSUED: &str = "reboot issued";
/// What slurmctld adds to a drained node's reason while the node reboots, or is off for repair.
pub const SLURMS_NOTES: [&str; 6] = [
    "reboot requested",
    REBOOT_ISSUED,
    "reboot complete",
    "reboot timed out",
    "Not responding",
    "Node unexpectedly rebooted",
];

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
    let remedy = ending(hold.drain.remedy, hold.drain.evidence);
    let certainty = if all_inferred(holds) { INFERRED } else { "" };
    Some(printable(&format!(
        "{PREFIX}{}, {remedy}{certainty}",
        hold.symptom.headline()
    )))
}

fn ending(remedy: Remedy, evidence: Evidence) -> &'static str {
    match (remedy, evidence) {
        (Remedy::Wait, _) => "should clear by itself",
        (Remedy::Reset, _) => "needs reset",
        (Remedy::Reboot, _) => "needs reboot",
        (Remedy::Service, Evidence::Live) => "needs service",
        (Remedy::Service, Evidence::Event) => "needs service, then gpuvet clear",
    }
}

fn without_slurms_notes(mut reason: &str) -> &str {
    while let Some((before, note)) = reason.rsplit_once(" : ")
        && SLURMS_NOTES.contains(&note)
    {
        reason = before;
    }
    reason
}

/// A reason, as another machine reads it back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reason<'a> {
    pub fault: &'a str,
    pub remedy: Remedy,
}

impl<'a> Reason<'a> {
    /// `text` is what follows the prefix. `None` if a person has added to it.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = without_slurms_notes(text).trim_end_matches(INFERRED);
        let endings = [
            (Remedy::Wait, Evidence::Live),
            (Remedy::Reset, Evidence::Live),
            (Remedy::Reboot, Evidence::Live),
            (Remedy::Service, Evidence::Live),
            (Remedy::Service, Evidence::Event),
        ];
        endings.into_iter().find_map(|(remedy, evidence)| {
            let fault = text.strip_suffix(ending(remedy, evidence))?;
            Some(Self {
                fault: fault.strip_suffix(", ")?,
                remedy,
            })
        })
    }
}

/// Whether NVIDIA's policy names the fault as grounds for replacing the GPU: a failed row remap, or
/// the SRAM threshold. It goes by the words, since those are all that a drain reason has.
pub fn is_for_the_vendor(fault: &str, remedy: Remedy) -> bool {
    // What follows a comma is our own verdict, such as "failed verification" after a pending remap.
    let reported = fault.split(", ").next().unwrap_or(fault);
    let has = |title, words| reported.starts_with(title) && reported.contains(words);
    // Xid 64 for a row that is merely pending needs service only by such a verdict.
    let is_logged = fault.starts_with("Xid 64 ") && reported == fault;
    remedy == Remedy::Service && (has("remap ", " failed") || has("ECC ", " SRAM ") || is_logged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_verdicts_are_no_grounds_for_replacement() {
        for (fault, expected) in [
            ("remap GPU0 failed (0000:18:00)", true),
            ("remap GPU0 failed, third time in a day (0000:18:00)", true),
            ("ECC GPU0 SRAM error threshold exceeded (0000:18:00)", true),
            ("Xid 64 GPU0 row remap failed (0000:18:00)", true),
            (
                "remap GPU0 pending, failed verification (0000:18:00)",
                false,
            ),
            (
                "Xid 64 GPU0 row remap failed, back after two repairs",
                false,
            ),
            ("ECC GPU0 memory is unrepairable (0000:18:00)", false),
            ("site remap: failed", false),
        ] {
            assert_eq!(
                is_for_the_vendor(fault, Remedy::Service),
                expected,
                "{fault}"
            );
        }
    }
}
