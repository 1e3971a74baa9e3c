//! `remap`: the GPU's own repairs of its memory. A count of past remaps is no fault.

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{Architecture, Drain, Gpu, Reading, Remedy, Signal, counted};

pub const RULES: &[Rule] = &[
    (Signal::Remaps, remaps),
    (Signal::SpareRows, spare_rows),
    (Signal::RetiredPages, retired_pages),
];

/// NVIDIA's DCGM uses both limits.
const MOST_UNCORRECTABLE_ROWS: u64 = 512;
const MOST_RETIRED_PAGES: u32 = 63;

/// A GPU either retires pages or, from Ampere on, remaps rows.
fn retires_pages(gpu: &Gpu) -> bool {
    gpu.memory.remaps == Reading::Unsupported && gpu.memory.retired_pages.value().is_some()
}

fn is_before_ampere(gpu: &Gpu) -> bool {
    let architecture = gpu.board.architecture;
    architecture.is_some_and(|Architecture(number)| number < Architecture::AMPERE.0)
}

fn remaps(gpu: &Gpu, _: &Node) -> RuleResult {
    if retires_pages(gpu) {
        return Ok(Outcome::NotApplicable);
    }
    let remaps = gpu.memory.remaps.or_why_not()?;
    let rows = || {
        format!(
            "{} remapped after uncorrectable errors",
            counted(remaps.uncorrectable_rows, "row")
        )
    };
    if remaps.failed {
        Problem::new("failed")
            .detail("a row remap failed, which is NVIDIA's test for replacement")
            .drain(Drain::live(Remedy::Service))
    } else if remaps.pending {
        Problem::new("pending")
            .detail("a row remap takes effect at the next reset")
            .drain(Drain::live(Remedy::Reset))
    } else if remaps.uncorrectable_rows >= MOST_UNCORRECTABLE_ROWS {
        Problem::new("is at its limit of remapped rows")
            .detail(rows())
            .warn()
    } else {
        Ok(Outcome::Good)
    }
}

fn spare_rows(gpu: &Gpu, _: &Node) -> RuleResult {
    if retires_pages(gpu) {
        return Ok(Outcome::NotApplicable);
    }
    match *gpu.memory.banks_without_spare_rows.or_why_not()? {
        0 => Ok(Outcome::Good),
        banks => Problem::new("is running out of spare rows")
            .detail(format!("none left in {}", counted(banks, "bank")))
            .warn(),
    }
}

fn retired_pages(gpu: &Gpu, _: &Node) -> RuleResult {
    if gpu.memory.retired_pages == Reading::Unsupported && !is_before_ampere(gpu) {
        return Ok(Outcome::NotApplicable);
    }
    let pages = gpu.memory.retired_pages.or_why_not()?;
    match pages.count {
        Some(count @ MOST_RETIRED_PAGES..) => Problem::new("has too many retired pages")
            .detail(counted(count, "page"))
            .drain(Drain::live(Remedy::Service)),
        // Unlike a row awaiting its remap, the page stays in use until the driver next attaches the GPU.
        _ if pages.pending => {
            Problem::new("page retirement pending").drain(Drain::live(Remedy::Reset))
        }
        Some(_) => Ok(Outcome::Good),
        None => Err("retired pages could not be counted".into()),
    }
}
