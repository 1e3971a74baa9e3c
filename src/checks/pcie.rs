//! `pcie`: the link is worse than it used to be.
//!
//! Healthy cloud GPUs run at half width and carry hundreds of old replays, so only change counts.

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{Gpu, Signal};

pub const RULES: &[Rule] = &[(Signal::PcieLink, link), (Signal::PcieReplays, replays)];

/// NVIDIA's DCGM allows this many on each lane each minute at generation 4, and twice that per generation.
const REPLAYS_AT_GENERATION_4: f64 = 0.96;

fn link(gpu: &Gpu, node: &Node) -> RuleResult {
    let width = *gpu.condition.pcie_width.or_why_not()?;
    let generation = *gpu.condition.pcie_generation.or_why_not()?;
    let best = node
        .known(gpu)
        .map(|known| (known.best_pcie_width, known.best_pcie_generation));
    match best.unwrap_or_default() {
        (Some(best), _) if width < best => {
            Problem::new(format!("PCIe link is x{width}, down from x{best}")).warn()
        }
        (_, Some(best)) if generation < best => Problem::new(format!(
            "PCIe link is generation {generation}, down from {best}"
        ))
        .warn(),
        _ => Ok(Outcome::Good),
    }
}

fn replays(gpu: &Gpu, node: &Node) -> RuleResult {
    let now = *gpu.condition.pcie_replays.or_why_not()?;
    let known = node.known(gpu);
    let Some(before) = known.and_then(|known| known.counts.pcie_replays()) else {
        return Ok(Outcome::Good);
    };
    let added = now.saturating_sub(before.count);
    let minutes = (node.now.uptime.since(before.read_at).as_secs_f64() / 60.0).max(1.0);
    let lanes = f64::from(*gpu.condition.pcie_width.or_why_not()?);
    let generation = *gpu.condition.pcie_generation.or_why_not()?;
    // Each generation doubles the speed. A power function would make every hook load libm.
    let speed = f64::from(2u32.saturating_pow(generation)) / 16.0;
    if added as f64 <= REPLAYS_AT_GENERATION_4 * speed * lanes * minutes {
        return Ok(Outcome::Good);
    }
    Problem::new("PCIe link is replaying packets")
        .detail(format!("{added} in {minutes:.0} min"))
        .warn()
}
