//! What a vendor wants to know of a node: which GPU, what is wrong, and whether it qualifies for replacement.

mod criteria;
mod dossier;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::survey::{Survey, in_full};
use crate::model::{
    Gpu, GpuId, HistoryEntry, Hold, Inventory, KernelLog, KnownGpu, Moment, Record, Remedy,
    Snapshot, Symptom, counted,
};
use crate::policy;
pub use criteria::{Criterion, Status};
pub use dossier::Dossier;

#[derive(Debug, Serialize)]
pub struct Ticket {
    pub node: String,
    pub taken: Timestamp,
    pub gpuvet_version: &'static str,
    pub driver_version: Option<String>,
    /// Those of no one GPU.
    pub faults: Vec<Fault>,
    pub gpus: Vec<Part>,
    /// What the evidence lacks, and why.
    pub missing: Vec<String>,
}

/// One GPU, by the names that a vendor knows it by.
#[derive(Debug, Serialize)]
pub struct Part {
    pub gpu: GpuId,
    pub name: Option<String>,
    pub serial: Option<String>,
    pub part_number: Option<String>,
    pub vbios: Option<String>,
    pub module: Option<u32>,
    /// It no longer answers, so these are what it said earlier.
    pub remembered: bool,
    pub criteria: Vec<Criterion>,
    pub faults: Vec<Fault>,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    #[serde(skip)]
    gpu: Option<GpuId>,
    pub time: Timestamp,
    pub message: String,
    /// `None` for a warning.
    pub remedy: Option<Remedy>,
    /// How it ended, if it has.
    pub ended: Option<String>,
}

impl Ticket {
    pub fn new(dossier: &Dossier) -> Self {
        let Dossier {
            snapshot,
            history,
            log,
        } = dossier;
        let probed = snapshot.observation.gpus();
        let is_gone = |known: &&KnownGpu| !probed.iter().any(|gpu| gpu.id.is(&known.id));
        let gone = snapshot.state.gpus.iter().filter(is_gone).map(|known| Gpu {
            id: known.id.clone(),
            ..Gpu::default()
        });
        let all = probed.iter().cloned().chain(gone);
        let mut gpus: Vec<Part> = all.map(|gpu| Part::new(&gpu, snapshot, history)).collect();
        gpus.sort_by_key(|part| part.gpu.pci);

        let mut of_the_node = Vec::new();
        for fault in faults(snapshot, history) {
            let is_its = |part: &&mut Part| fault.gpu.as_ref().is_some_and(|id| id.is(&part.gpu));
            match gpus.iter_mut().find(is_its) {
                Some(part) => part.faults.push(fault),
                None => of_the_node.push(fault),
            }
        }

        let hardware = snapshot.observation.hardware.as_ref();
        let driver_version = hardware.and_then(|hardware| {
            let module = hardware.host.module_version.clone();
            module.or(hardware.probe.driver_version.clone())
        });
        Self {
            node: snapshot.node.clone(),
            taken: snapshot.observation.now.wall,
            gpuvet_version: env!("CARGO_PKG_VERSION"),
            driver_version,
            faults: of_the_node,
            gpus,
            missing: missing(snapshot, log),
        }
    }
}

impl Part {
    fn new(gpu: &Gpu, snapshot: &Snapshot, history: &[HistoryEntry]) -> Self {
        let known = snapshot.state.known(&gpu.id).cloned().unwrap_or_default();
        let read: Inventory = gpu.inventory.clone().unwrap_or_default();
        Self {
            gpu: gpu.id.clone(),
            remembered: read.serial.is_none() && known.serial.is_some(),
            name: gpu.board.name.clone().or(known.board.name),
            serial: read.serial.or(known.serial),
            part_number: read.part_number.or(known.part_number),
            vbios: read.vbios.or(known.vbios),
            module: read.module.or(known.module),
            criteria: criteria::judge(gpu, history),
            faults: Vec::new(),
        }
    }

    pub fn criteria_met(&self) -> impl Iterator<Item = &Criterion> {
        let is_met = |criterion: &&Criterion| criterion.status == Status::Met;
        self.criteria.iter().filter(is_met)
    }

    pub fn is_suspect(&self) -> bool {
        !self.faults.is_empty() || self.criteria_met().next().is_some()
    }
}

/// Those that have ended, and all that `gpuvet check` would report now, oldest first.
fn faults(snapshot: &Snapshot, history: &[HistoryEntry]) -> Vec<Fault> {
    let review = policy::review(snapshot);
    let holds = review.state.holds_in(review.state.mode(&snapshot.policy));

    let records = history.iter().map(|entry| &entry.record);
    let ended = records
        .chain(&review.records)
        .filter_map(|record| match record {
            Record::Released { hold, why, .. } => Some(Fault {
                ended: Some(why.to_string()),
                ..Fault::held(hold)
            }),
            _ => None,
        });
    let findings = review.results.findings.iter();
    let warnings = findings.filter(|finding| finding.drain.is_none());
    let warnings = warnings.map(|finding| Fault::seen(&finding.symptom, &snapshot.observation.now));
    let current = holds.iter().map(Fault::held).chain(warnings);
    ended
        .chain(current)
        .sorted_by_key(|fault| fault.time)
        .collect()
}

impl Fault {
    fn seen(symptom: &Symptom, when: &Moment) -> Self {
        let logged = symptom.logged.map(|logged| when.wall_at(logged.first));

        Self {
            gpu: symptom.gpu.clone(),
            time: logged.unwrap_or(when.wall),
            message: in_full(symptom),
            remedy: None,
            ended: None,
        }
    }

    fn held(hold: &Hold) -> Self {
        Self {
            remedy: Some(hold.drain.remedy),
            ..Self::seen(&hold.symptom, &hold.raised)
        }
    }
}

fn missing(snapshot: &Snapshot, log: &KernelLog) -> Vec<String> {
    let lost = log.gaps.iter().map(|gap| gap.end.0 - gap.start.0);
    let lost = Some(lost.sum::<u64>()).filter(|lost| *lost > 0);
    let not_read = Survey::of(snapshot).why_not_read();
    let parts = [
        not_read.map(|why| format!("the GPUs' present state: {why}")),
        log.unreadable.clone(),
        lost.map(|lost| {
            format!(
                "{} of the kernel log, overwritten since boot",
                counted(lost, "record")
            )
        }),
    ];
    parts.into_iter().flatten().collect()
}
