//! How long nodes were out of service for their GPUs.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{Evidence, Method, hours, total};
use crate::model::{Digest, DigestKind, GpuId, Subject};
use crate::reports::fleet::NodeName;

#[derive(Clone, Debug)]
pub struct Outage {
    node: NodeName,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
}

#[derive(Debug, Serialize)]
pub struct Downtime {
    pub drains: usize,
    /// Not back by the end of the period, and so left out of the times to repair.
    pub unrepaired: usize,
    pub mean_repair_hours: Option<f64>,
    pub median_repair_hours: Option<f64>,
    pub node_hours: f64,
    pub gpu_hours_lost: Option<f64>,
    pub availability: Option<f64>,
}

impl Downtime {
    /// `None` if there is no record from which to tell.
    pub fn of(evidence: &Evidence, method: &Method) -> Option<Self> {
        let mut outages = outages(evidence);
        if evidence.drains.is_none() && outages.is_empty() {
            return None;
        }
        outages.retain(|outage| !method.clip(outage.start, outage.end).is_empty());

        let repaired = outages.iter().filter_map(|outage| {
            Some(hours(
                &(outage.start..outage.end.filter(|end| *end <= method.period.end)?),
            ))
        });
        let repairs: Vec<f64> = repaired.sorted_by(f64::total_cmp).collect();
        let middle =
            |repairs: &[f64]| (repairs[(repairs.len() - 1) / 2] + repairs[repairs.len() / 2]) / 2.0;
        let any_repairs = Some(&*repairs).filter(|repairs| !repairs.is_empty());

        let hours_out = |outage: &Outage| hours(&method.clip(outage.start, outage.end));
        let gpu_hours_out = |outage: &Outage| {
            Some(hours_out(outage) * f64::from(method.hardware.gpus_in(&outage.node)?))
        };
        let gpu_hours_lost = outages
            .iter()
            .map(gpu_hours_out)
            .collect::<Option<Vec<_>>>()
            .map(total);
        Some(Self {
            drains: outages.len(),
            unrepaired: outages.len() - repairs.len(),
            mean_repair_hours: any_repairs.map(|all| total(all.iter().copied()) / all.len() as f64),
            median_repair_hours: any_repairs.map(middle),
            node_hours: total(outages.iter().map(hours_out)),
            gpu_hours_lost,
            availability: gpu_hours_lost
                .zip(method.gpu_hours())
                .map(|(lost, all)| 1.0 - lost / all),
        })
    }
}

/// Slurm's record where it has one for the node, else gpuvet's. Stretches that touch are one outage.
pub fn outages(evidence: &Evidence) -> Vec<Outage> {
    let drains = evidence.drains.iter().flatten();
    let drains = drains.map(|drain| Outage {
        node: drain.node.clone(),
        start: drain.start,
        end: drain.end,
    });
    let mut by_node: BTreeMap<_, _> = drains
        .into_group_map_by(|outage| outage.node.clone())
        .into_iter()
        .collect();

    let digests = evidence.entries.iter().map(|entry| &entry.digest);
    for (node, own) in digests.into_group_map_by(|digest| NodeName::of(&digest.node)) {
        by_node
            .entry(node)
            .or_insert_with_key(|node| held(node, own));
    }

    let mut outages: Vec<Outage> = by_node.into_values().flatten().collect();
    outages.sort_by(|a, b| (&a.node, a.start).cmp(&(&b.node, b.start)));
    outages.dedup_by(|next, kept| {
        let touches = next.node == kept.node && kept.end.is_none_or(|end| next.start <= end);
        if touches {
            kept.end = kept.end.zip(next.end).map(|(one, other)| one.max(other));
        }
        touches
    });
    outages
}

/// A node is out from its first hold until its last has ended, or it is resumed.
fn held(node: &NodeName, mut digests: Vec<&Digest>) -> Vec<Outage> {
    digests.sort_by_key(|digest| digest.time);
    let mut outages: Vec<Outage> = Vec::new();
    let mut holds: Vec<&Subject> = Vec::new();
    for Digest {
        event,
        time,
        subject,
        ..
    } in digests.into_iter().filter(|digest| !digest.subject.dry_run)
    {
        let was_out = !holds.is_empty();
        match event {
            DigestKind::Held => holds.push(subject),
            DigestKind::Released => holds.retain(|hold| {
                hold.check != subject.check
                    || !GpuId::same_subject(hold.gpu.as_ref(), subject.gpu.as_ref())
            }),
            DigestKind::Resumed => holds.clear(),
            _ => {}
        }
        match (was_out, holds.is_empty(), outages.last_mut()) {
            (false, false, _) => outages.push(Outage {
                node: node.clone(),
                start: *time,
                end: None,
            }),
            (true, true, Some(outage)) => outage.end = Some(*time),
            _ => {}
        }
    }
    outages
}
