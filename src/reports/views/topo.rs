//! How each GPU of a node reaches each other one.

use serde::Serialize;

use super::survey::{NodeReport, Survey, why_silent};
use crate::checks::topology;
use crate::model::{Check, Gpu, GpuId, Snapshot};

pub use topology::Path;

#[derive(Debug, Serialize)]
pub struct GpuPlace {
    pub gpu: GpuId,
    /// To each GPU of the node, in the same order.
    pub paths: Vec<Path>,
    pub cpus: Option<String>,
    pub numa_node: Option<u32>,
}

pub fn report(snapshot: &Snapshot) -> NodeReport<GpuPlace> {
    let survey = Survey::of(snapshot);
    let hardware = snapshot.observation.hardware.as_ref();
    let bus = hardware.map_or(&[][..], |hardware| &hardware.host.bus);
    survey.report(&[Check::Nvlink], |gpu| {
        let device = bus.iter().find(|device| Some(device.pci) == gpu.id.pci);
        GpuPlace {
            gpu: gpu.id.clone(),
            paths: survey.gpus().iter().map(|to| path(gpu, to)).collect(),
            cpus: device.and_then(|device| device.cpus.clone()),
            numa_node: device.and_then(|device| device.numa_node),
        }
    })
}

fn path(from: &Gpu, to: &Gpu) -> Path {
    match why_silent(from).or_else(|| why_silent(to)) {
        Some(_) if from.id != to.id => Path::Unknown,
        _ => topology::path(from, to),
    }
}
