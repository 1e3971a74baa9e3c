//! `ecc`: memory errors, and the driver's flags about them.

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{Drain, Gpu, Reading, Remedy, Signal};

pub const RULES: &[Rule] = &[
    (Signal::SramThreshold, sram_threshold),
    (Signal::PendingRepairs, pending_repairs),
    (Signal::Unrepairable, unrepairable),
    (Signal::UncorrectableErrors, uncorrectable_errors),
    (Signal::CorrectedErrors, corrected_errors),
];

/// Both a count and a rate, so that neither a short nor a long interval can make a few errors look like many.
struct Threshold {
    errors: u64,
    per_second: u64,
}

const NOTABLE: Threshold = Threshold {
    errors: 1_000,
    per_second: 1,
};
/// Correcting this many slows the GPU down. A failing stack has been seen to reach tens of billions.
const STORM: Threshold = Threshold {
    errors: 10_000_000,
    per_second: 1_000,
};

fn needs_service_if(flag: &Reading<bool>, summary: &str) -> RuleResult {
    if *flag.or_why_not()? {
        Problem::new(summary).drain(Drain::live(Remedy::Service))
    } else {
        Ok(Outcome::Good)
    }
}

fn sram_threshold(gpu: &Gpu, _: &Node) -> RuleResult {
    needs_service_if(
        &gpu.memory.sram_threshold_exceeded,
        "SRAM error threshold exceeded",
    )
}

fn unrepairable(gpu: &Gpu, _: &Node) -> RuleResult {
    needs_service_if(&gpu.memory.unrepairable, "memory is unrepairable")
}

fn pending_repairs(gpu: &Gpu, _: &Node) -> RuleResult {
    let repairs = gpu.memory.pending_repairs.or_why_not()?;
    let unit = match (repairs.channel, repairs.tpc) {
        (false, false) => return Ok(Outcome::Good),
        (true, _) => "memory channel",
        (_, true) => "TPC",
    };
    Problem::new(format!("{unit} repair pending")).drain(Drain::live(Remedy::Reset))
}

fn uncorrectable_errors(gpu: &Gpu, node: &Node) -> RuleResult {
    let now = *gpu.memory.uncorrectable_errors.or_why_not()?;
    match node
        .known(gpu)
        .and_then(|known| known.counts.uncorrectable_errors)
    {
        Some(before) if now > before => Problem::new("new uncorrectable errors")
            .detail(format!("{} since the last check", now - before))
            .drain(Drain::event(Remedy::Reset).killing_jobs()),
        _ => Ok(Outcome::Good),
    }
}

fn corrected_errors(gpu: &Gpu, node: &Node) -> RuleResult {
    let now = *gpu.memory.corrected_errors.or_why_not()?;
    // The count restarts with the driver, so at worst it has grown from zero since boot.
    let before = node
        .known(gpu)
        .and_then(|known| known.counts.corrected_errors())
        .unwrap_or_default();
    let added = now.saturating_sub(before.count);
    let seconds = node.now.uptime.since(before.read_at).as_secs().max(1);

    let reaches =
        |threshold: Threshold| added >= threshold.errors && added / seconds >= threshold.per_second;
    let problem = |summary| Problem::new(summary).detail(format!("{added} in {seconds} s"));
    if reaches(STORM) {
        problem("storm of corrected errors").drain(Drain::event(Remedy::Service).inferred())
    } else if reaches(NOTABLE) {
        problem("many corrected errors").warn()
    } else {
        Ok(Outcome::Good)
    }
}
