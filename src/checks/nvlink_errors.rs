//! `nvlink-errors`: links that are up but failing. Healthy links carry old counts, so only growth counts.

use super::{Complaint, Node, Outcome, Rule, Ruling};
use crate::model::{Drain, Gpu, LinkCounter, LinkIndex, Remedy, Signal};

pub const RULES: &[Rule] = &[
    (Signal::LinkErrors, growth),
    (Signal::BitErrorRate, bit_error_rate),
];

/// The hardware retries a bad packet, and a few of those are routine.
const NOTABLE_RETRIES: u64 = 10;
/// NVIDIA's DCGM objects above this rate.
const NOTABLE_RATE: f64 = 1e-12;
const INTOLERABLE_RATE: f64 = 1e-9;

fn growth(gpu: &Gpu, node: &Node) -> Ruling {
    if gpu.nvlink.working().next().is_none() {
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
        let complaint = Complaint::new(format!("link {link} {what}"))
            .detail(format!("{added} since the last look"));
        return match counter {
            LinkCounter::FailedRecoveries => {
                complaint.drain(Drain::event(Remedy::Reset).killing_jobs())
            }
            _ => complaint.warn(),
        };
    }
    Ok(Outcome::Good)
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

fn bit_error_rate(gpu: &Gpu, _: &Node) -> Ruling {
    let rates = gpu
        .nvlink
        .bit_error_rates
        .iter()
        .map(|(link, rate)| (link, rate.per_bit()));
    let Some((link, rate)) = rates.max_by(|left, right| left.1.total_cmp(&right.1)) else {
        return Ok(Outcome::NotApplicable);
    };
    if rate <= NOTABLE_RATE {
        return Ok(Outcome::Good);
    }
    let complaint = Complaint::new(format!("link {link} is noisy"))
        .detail(format!("bit error rate {rate:.0e}"));
    if rate >= INTOLERABLE_RATE {
        complaint.drain(Drain::live(Remedy::Reset).inferred())
    } else {
        complaint.warn()
    }
}
