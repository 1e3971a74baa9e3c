//! The GPUs with a fault that NVIDIA's policy names as grounds for replacement.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::diagnosis::Diagnosis;
use super::errors::Fault;
use super::{Evidence, Method};
use crate::model::GpuId;
use crate::policy::reason::is_for_the_vendor;
use crate::reports::fleet::NodeName;

#[derive(Debug, Serialize)]
pub struct VendorCase {
    pub node: String,
    pub gpu: Option<GpuId>,
    pub reason: String,
    pub since: Timestamp,
}

impl VendorCase {
    /// One for each slot, the oldest first.
    pub fn all(faults: &[Fault], evidence: &Evidence, method: &Method) -> Vec<Self> {
        let found = faults.iter().filter_map(|fault| {
            let diagnosis = fault.diagnosis.as_ref()?;
            Self::new(&fault.node, fault.gpu.clone(), fault.at, diagnosis)
        });
        // Not from the faults, which leave out a drain whose reason has changed, and one from before the period.
        let drains = evidence.drains.iter().flatten();
        let drains = drains.filter(|drain| !method.clip(drain.start, drain.end).is_empty());
        let drained = drains.filter_map(|drain| {
            let (gpu, diagnosis) = (drain.pci.map(GpuId::at), Diagnosis::drained(drain)?);
            Self::new(&drain.node, gpu, drain.start, &diagnosis)
        });
        let cases = found.chain(drained);
        let slot = |case: &Self| (case.node.clone(), case.gpu.as_ref().and_then(|gpu| gpu.pci));
        cases
            .sorted_by_key(|case| (case.since, slot(case)))
            .unique_by(slot)
            .collect()
    }

    fn new(
        node: &NodeName,
        gpu: Option<GpuId>,
        since: Timestamp,
        diagnosis: &Diagnosis,
    ) -> Option<Self> {
        is_for_the_vendor(&diagnosis.headline, diagnosis.remedy).then(|| Self {
            node: node.to_string(),
            gpu,
            reason: diagnosis.headline.clone(),
            since,
        })
    }
}
