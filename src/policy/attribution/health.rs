//! What `--gpuvet=report` says of a job's GPUs as a step starts. A step never probes, so this is
//! the latest probe's reading.

use std::time::Duration;

use itertools::Itertools;

use crate::model::{
    Allocation, FarEnd, GpuId, KnownGpu, Run, State, Uptime, counted, show_duration,
};

/// One line for each of the run's GPUs.
pub fn report(run: &Run, state: &State, node: &str, now: Option<Uptime>) -> Vec<String> {
    let gpus: Vec<&KnownGpu> = match &run.allocation {
        Allocation::Gpus(shares) => shares
            .iter()
            .filter_map(|share| state.known(&share.gpu))
            .collect(),
        Allocation::WholeNode | Allocation::Unmapped => state.gpus.iter().collect(),
    };
    if gpus.is_empty() {
        return vec![format!("{node}: this job has no GPUs here.")];
    }
    let line = |gpu: &KnownGpu| {
        format!(
            "{node} {}: {}, {}; {} ({}).",
            gpu.id.with_address(),
            gpu.board.name.as_deref().unwrap_or("unknown model"),
            wiring(gpu, state),
            health(gpu, run, state),
            age(gpu, now)
        )
    };
    gpus.into_iter().map(line).collect()
}

fn health(gpu: &KnownGpu, run: &Run, state: &State) -> String {
    let concerns_it = |named: &Option<GpuId>| named.as_ref().is_none_or(|id| id.is(&gpu.id));
    let holds = state.all_holds();
    let held = holds.filter(|hold| concerns_it(&hold.symptom.gpu));
    let met = run.errors.iter().filter(|error| concerns_it(&error.gpu));
    let fault = (held.map(|hold| hold.symptom.headline()))
        .chain(met.map(|error| error.description.clone()))
        .next();
    let warnings = gpu.warnings.iter().map(|text| format!("warning: {text}"));
    match fault.into_iter().chain(warnings).join("; ") {
        all if all.is_empty() => "no fault found".into(),
        all => all,
    }
}

fn age(gpu: &KnownGpu, now: Option<Uptime>) -> String {
    let Some((now, read_at)) = now.zip(gpu.counts.read_at()) else {
        return "reading of unknown age".into();
    };
    let seconds = now.since(read_at).as_secs();
    format!("read {} ago", show_duration(Duration::from_secs(seconds)))
}

/// "17 NVLinks to switches, 1 not up".
fn wiring(gpu: &KnownGpu, state: &State) -> String {
    let destination = |end: &Option<FarEnd>| match end {
        Some(FarEnd::Switch(_)) => " to switches".into(),
        Some(FarEnd::Gpu(pci @ Some(_))) => {
            let peer = state.gpus.iter().find(|peer| peer.id.pci == *pci);
            peer.map(|peer| format!(" to {}", peer.id))
                .unwrap_or_default()
        }
        _ => String::new(),
    };
    let links = gpu.links.iter();
    let up = links.filter(|(link, _)| !gpu.links_not_up.contains(link));
    let groups = up.map(|(_, end)| destination(end)).sorted();
    let up = groups
        .dedup_with_count()
        .map(|(count, to)| format!("{}{to}", counted(count, "NVLink")))
        .join(", ");
    match (up.is_empty(), gpu.links_not_up.len()) {
        (true, 0) => "no NVLinks".into(),
        (true, _) => "no NVLink up".into(),
        (false, 0) => up,
        (false, others) => format!("{up}, {others} not up"),
    }
}
