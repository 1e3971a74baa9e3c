//! Keeps what each GPU shows while it answers, to name it and compare with later.

use itertools::Itertools;

use crate::checks::{self, CheckResults, fabric_manager};
use crate::model::{
    FarEnd, Gpu, GpuId, Hardware, Hold, KnownGpu, LinkIndex, Moment, Response, Signal, State,
    Symptom,
};

pub fn update(state: &mut State, hardware: &Hardware, results: &CheckResults, now: &Moment) {
    let Hardware { host, probe } = hardware;
    // A probe that saw nothing must not make an earlier one, which did, look out of date.
    let has_seen_the_driver = results.saw_the_driver();
    if has_seen_the_driver {
        state.last_probe = probe.began;
    }

    state.fabric_manager = fabric_manager::updated(hardware, state, now);

    // With GPUs missing or hidden, NVML renumbers the rest, and the absent ones must not be forgotten.
    let sees_them_all = results.is_fit(Signal::Presence, None) && probe.hidden.is_empty();
    if sees_them_all {
        let is_present = |known: &KnownGpu| probe.gpus.iter().any(|gpu| gpu.id.is(&known.id));
        state
            .gpus
            .retain(|known| is_present(known) || host.has_passed_through(&known.id));
    }

    let running_time = state.running_time();
    for gpu in probe
        .gpus
        .iter()
        .filter(|gpu| gpu.response == Response::Complete && gpu.id.pci.is_some())
    {
        let is_replaced = |known: &KnownGpu| known.id.pci == gpu.id.pci && !known.id.is(&gpu.id);
        state.gpus.retain(|known| !is_replaced(known));
        let place = state
            .gpus
            .iter()
            .position(|known| known.id.is(&gpu.id))
            .unwrap_or_else(|| {
                state.gpus.push(KnownGpu {
                    id: gpu.id.clone(),
                    ..KnownGpu::default()
                });
                state.gpus.len() - 1
            });
        let is_the_loss = |hold: &Hold| checks::is_for_a_lost_mig(hold, &gpu.id);
        let has_lost_its_mig = state.all_holds().any(is_the_loss);
        let known = &mut state.gpus[place];
        if sees_them_all {
            known.id = gpu.id.clone();
        }
        if !gpu.is_lost() {
            learn(known, gpu, now);
            // A set-up that a repair has lost does not become normal by staying lost.
            if !has_lost_its_mig && state.repair.is_none() {
                known.settings.learn(gpu, running_time);
            }
        }
    }
    if has_seen_the_driver {
        for known in &mut state.gpus {
            known.warnings = standing_warnings(&known.id, results);
        }
    }
}

fn standing_warnings(gpu: &GpuId, results: &CheckResults) -> Vec<String> {
    let warnings = results.findings.iter().filter(|it| it.drain.is_none());
    warnings
        .map(|warning| &warning.symptom)
        .filter(|symptom| symptom.logged.is_none())
        .filter(|symptom| symptom.gpu.as_ref().is_none_or(|named| named.is(gpu)))
        .map(Symptom::headline)
        .collect()
}

/// A reading that failed leaves the last good one in place.
fn learn(known: &mut KnownGpu, gpu: &Gpu, now: &Moment) {
    fn refresh<T: Clone>(kept: &mut Option<T>, read: Option<&T>) {
        *kept = read.cloned().or(kept.take());
    }

    known.board = gpu.board.clone();
    known.reports_pending_remaps = gpu.memory.reports_pending_remaps();
    known.has_been_in_a_fabric |= gpu.has_joined();
    known.hottest_celsius = known
        .hottest_celsius
        .max(gpu.condition.celsius.value().copied());
    known.best_pcie_width = known
        .best_pcie_width
        .max(gpu.condition.pcie_width.value().copied());
    known.best_pcie_generation = known
        .best_pcie_generation
        .max(gpu.condition.pcie_generation.value().copied());
    if let Some(inventory) = &gpu.inventory {
        refresh(&mut known.serial, inventory.serial.as_ref());
        refresh(&mut known.part_number, inventory.part_number.as_ref());
        refresh(&mut known.vbios, inventory.vbios.as_ref());
        refresh(&mut known.module, inventory.module.as_ref());
    }
    for link in gpu.nvlink.working() {
        let kept = known.links.entry(link).or_default();
        let is_news = |end: &&FarEnd| **end != FarEnd::Unknown || kept.is_none();
        let read = gpu.nvlink.far_ends.get(&link).filter(is_news);
        refresh(kept, read);
    }
    let is_not_up = |link: &&LinkIndex| !gpu.nvlink.working().contains(*link);
    known.links_not_up = known.links.keys().filter(is_not_up).copied().collect();
    known.counts.learn(gpu, now.uptime);
}
