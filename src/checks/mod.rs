//! Judges an observation. Pure, with one file for each check.
//!
//! Most of a check is a table of [`Rule`]s, each of which reads one signal from one GPU.

mod boards;
mod drain_on;
mod ecc;
mod fabric;
pub mod fabric_manager;
mod gpus;
mod identify;
mod kernel_log;
mod nvlink;
mod nvlink_errors;
mod pcie;
mod processes;
mod recovery;
mod remap;
mod results;
mod settings;
pub mod site;
pub mod test;
mod thermal;
pub mod topology;
mod wiring;
pub mod xid;

use crate::checks::xid::Incident;
use crate::model::{
    Drain, Gpu, GpuId, Hardware, KnownGpu, Moment, PciAddress, Policy, Remedy, RepairStage, Signal,
    State,
};

pub use fabric::{Health, health_complaints};
pub use gpus::expected_gpus;
pub use identify::identify;
pub use kernel_log::{LogCoverage, incidents, link_mask_failures, logged_symptom};
pub use results::{CheckResults, NotChecked};
use results::{Outcome, Problem, RuleResult};
pub use settings::is_for_a_lost_mig;

type Rule = (Signal, fn(&Gpu, &Node) -> RuleResult);

const RULES: [&[Rule]; 11] = [
    gpus::RULES,
    nvlink::RULES,
    nvlink_errors::RULES,
    fabric::RULES,
    remap::RULES,
    ecc::RULES,
    recovery::RULES,
    thermal::RULES,
    pcie::RULES,
    processes::RULES,
    settings::RULES,
];

/// Everything that is known about the node, now and from before.
#[derive(Clone, Copy)]
pub struct NodeFacts<'a> {
    pub now: &'a Moment,
    pub hardware: Option<&'a Hardware>,
    pub policy: &'a Policy,
    pub state: &'a State,
}

/// The same, for the rules, which run only after a probe.
struct Node<'a> {
    now: &'a Moment,
    hardware: &'a Hardware,
    policy: &'a Policy,
    state: &'a State,
}

pub fn judge(facts: NodeFacts, log: &LogCoverage, incidents: &[Incident]) -> CheckResults {
    let NodeFacts {
        now,
        hardware,
        policy,
        state,
    } = facts;
    let mut results = CheckResults {
        probed: hardware.is_some(),
        ..CheckResults::default()
    };
    if let Some(hardware) = hardware {
        let node = Node {
            now,
            hardware,
            policy,
            state,
        };
        gpus::judge_node(&node, &mut results);
        fabric_manager::judge_node(&node, &mut results);
        settings::judge_node(&node, &mut results);
        for (signal, rule) in RULES.into_iter().flatten() {
            for gpu in node.gpus() {
                results.add(*signal, Some(&gpu.id), rule(gpu, &node));
            }
        }
        drain_on::apply(policy, state, &mut results);
    }
    kernel_log::judge(facts, log, incidents, &mut results);
    results.drop_checks(&policy.disabled);
    results
}

impl NodeFacts<'_> {
    fn probed(&self, pci: PciAddress) -> Option<&Gpu> {
        self.hardware?
            .probe
            .gpus
            .iter()
            .find(|gpu| gpu.id.pci == Some(pci))
    }

    /// How many NVLinks the `nvlink` check wants up on this GPU, if it can tell.
    pub fn expected_links(&self, gpu: &Gpu) -> Option<usize> {
        let node = Node {
            now: self.now,
            hardware: self.hardware?,
            policy: self.policy,
            state: self.state,
        };
        wiring::expected_links(gpu, &node).map(|(count, _)| count)
    }

    /// The fullest name for the GPU that a log line means.
    pub fn gpu_at(&self, pci: PciAddress) -> GpuId {
        let bare = GpuId::at(pci);
        let remembered = || self.state.known(&bare).map(|known| &known.id);
        self.probed(pci)
            .map(|gpu| &gpu.id)
            .or_else(remembered)
            .unwrap_or(&bare)
            .clone()
    }
}

impl Node<'_> {
    fn gpus(&self) -> &[Gpu] {
        &self.hardware.probe.gpus
    }

    fn others<'a>(&'a self, gpu: &'a Gpu) -> impl Iterator<Item = &'a Gpu> {
        self.gpus()
            .iter()
            .filter(|other| other.id.index != gpu.id.index)
    }

    fn known(&self, gpu: &Gpu) -> Option<&KnownGpu> {
        self.state.known(&gpu.id)
    }

    /// Drivers load, links train and fabrics form for some minutes after a boot, or after a reset of ours.
    fn just_booted(&self) -> bool {
        let reset = self
            .state
            .repair
            .as_ref()
            .filter(|attempt| attempt.stage == RepairStage::Done);
        let age = reset.map_or(self.now.uptime.since_boot(), |reset| reset.age(self.now));
        age < self.policy.boot_grace
    }

    /// For a fault that, just after a boot, is more likely something that is not up yet.
    fn live_fault(&self, remedy: Remedy) -> Drain {
        Drain::live(if self.just_booted() {
            Remedy::Wait
        } else {
            remedy
        })
    }

    /// The same, for a fault that no job on the GPU survives.
    fn fatal_fault(&self, remedy: Remedy) -> Drain {
        Drain {
            kills_jobs: !self.just_booted(),
            ..self.live_fault(remedy)
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn the_manual_lists_each_signal_under_its_check() {
        let manual = include_str!("../../docs/reference/checks.md");
        for signal in Signal::VARIANTS {
            let heading = format!("{}\n", signal.check());
            let mut sections = manual.split("\n## ");
            let section = sections.find(|section| section.starts_with(&heading));
            let row = format!("\n| `{signal}` |");
            assert!(section.is_some_and(|it| it.contains(&row)), "{signal}");
        }
    }
}
