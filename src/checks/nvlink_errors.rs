//! `nvlink-errors`: links that are up but failing. Healthy links carry old counts, so only growth counts.

use super::nvlink::locate;
use super::wiring::is_linked;
use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{ByLink, Drain, Gpu, LinkCounter, LinkIndex, Remedy, Signal};

pub const RULES: &[Rule] = &[
    (Signal::LinkErrors, growth),
    (Signal::BitErrorRate, bit_error_rate),
];

/// The hardware retries a bad packet, and a few of those are routine.
const NOTABLE_RETRIES: u64 = 10;
/// NVIDIA's DCGM objects above this rate.
const NOTABLE_RATE: f64 = 1e-12;
const INTOLERABLE_RATE: f64 = 1e-9;

fn growth(gpu: &Gpu, node: &Node) -> RuleResult {
    if !is_linked(gpu, node)? {
        return Ok(Outcome::NotApplicable);
    }
    if gpu.nvlink.counters.is_empty() {
        return Err("no error counters reported".into());
    }
    for (counter, what, notable) in [
        (LinkCounter::FailedRecoveries, "failed to recover", 1),
        (LinkCounter::Recoveries, "had to recover", 1),
        (LinkCounter::CrcErrors, "has CRC errors", NOTABLE_RETRIES),
        (
            LinkCounter::Replays,
            "is replaying packets",
            NOTABLE_RETRIES,
        ),
    ] {
        let Some((link, added)) =
            worst_growth(gpu, counter, node).filter(|(_, added)| *added >= notable)
        else {
            continue;
        };
        let place = locate(gpu, &[link], node);
        let problem = Problem::new(format!("link {link} {what}"))
            .detail(format!("{added} since the last check; {place}"));
        return match counter {
            LinkCounter::FailedRecoveries => {
                problem.drain(Drain::event(Remedy::Reset).killing_jobs())
            }
            _ => problem.warn(),
        };
    }
    let counters: &[LinkCounter] = if has_nvlink_5(gpu) {
        &[LinkCounter::FailedRecoveries, LinkCounter::Recoveries]
    } else {
        &[
            LinkCounter::Recoveries,
            LinkCounter::CrcErrors,
            LinkCounter::Replays,
        ]
    };
    let was_read = |counter| {
        let counts = gpu.nvlink.counters.get(counter);
        counts.is_some_and(|counts| covers_every_link(counts, gpu))
    };
    if !counters.iter().all(was_read) {
        return Err("some error counters could not be read".into());
    }
    Ok(Outcome::Good)
}

/// Told by what the GPU reports, so that later generations need no table.
fn has_nvlink_5(gpu: &Gpu) -> bool {
    let nvlink = &gpu.nvlink;
    nvlink.counters.contains_key(&LinkCounter::FailedRecoveries)
        || !nvlink.bit_error_rates.is_empty()
}

fn covers_every_link<T>(readings: &ByLink<T>, gpu: &Gpu) -> bool {
    gpu.nvlink
        .working()
        .all(|link| readings.contains_key(&link))
}

fn worst_growth(gpu: &Gpu, counter: LinkCounter, node: &Node) -> Option<(LinkIndex, u64)> {
    let before = node.known(gpu)?.counts.links.get(&counter)?;
    // A count that went down was reset.
    let growth =
        |(link, now): (&LinkIndex, &u64)| Some((*link, now.checked_sub(*before.get(link)?)?));
    gpu.nvlink
        .counters
        .get(&counter)?
        .iter()
        .filter_map(growth)
        .max_by_key(|(_, added)| *added)
}

fn bit_error_rate(gpu: &Gpu, node: &Node) -> RuleResult {
    let is_older = !has_nvlink_5(gpu) && !gpu.nvlink.counters.is_empty();
    if !is_linked(gpu, node)? || is_older {
        return Ok(Outcome::NotApplicable);
    }
    let rates = &gpu.nvlink.bit_error_rates;
    let worst = rates
        .iter()
        .map(|(link, rate)| (link, rate.per_bit()))
        .max_by(|left, right| left.1.total_cmp(&right.1));
    let Some((link, rate)) = worst.filter(|(_, rate)| *rate > NOTABLE_RATE) else {
        return match covers_every_link(rates, gpu) {
            true => Ok(Outcome::Good),
            false => Err("some bit error rates could not be read".into()),
        };
    };
    let place = locate(gpu, &[*link], node);
    let problem = Problem::new(format!("link {link} is noisy"))
        .detail(format!("bit error rate {rate:.0e}; {place}"));
    if rate >= INTOLERABLE_RATE {
        problem.drain(Drain::live(Remedy::Reset).inferred())
    } else {
        problem.warn()
    }
}
