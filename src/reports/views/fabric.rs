//! Each GPU's place in an NVSwitch fabric, and which nodes are outside the domain that most share.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use super::survey::{NodeReport, Survey, why_silent};
use crate::checks::{Health, health_complaints};
use crate::model::{
    Check, FabricState, Gpu, GpuId, NvmlCode, Platform, Reading, Snapshot, counted,
};

#[derive(Debug, Serialize)]
pub struct Member {
    pub gpu: GpuId,
    pub state: JoinState,
    /// Why it failed, or could not be read.
    pub detail: Option<String>,
    pub cluster_uuid: Option<String>,
    pub clique: Option<u32>,
    pub health: Option<Health>,
    pub health_complaints: Vec<&'static str>,
    pub ib_guid: Option<String>,
    pub chassis_serial: Option<String>,
    pub slot: Option<u8>,
    pub tray: Option<u8>,
    pub host: Option<u8>,
    pub module: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum JoinState {
    Joined,
    Joining,
    NotStarted,
    Failed,
    Unsupported,
    Unreadable,
}

/// A cluster's UUID and a clique.
type DomainId<'a> = (&'a str, u32);

/// GPUs that can reach each other's memory across nodes.
#[derive(Debug, Serialize)]
pub struct Domain {
    pub cluster_uuid: String,
    pub clique: u32,
    /// It has more of a rack's GPUs than any other.
    pub common: bool,
    pub gpus: usize,
    pub nodes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Outsider {
    pub node: String,
    pub why: String,
}

#[derive(Debug, Serialize)]
pub struct Rack {
    pub nodes: Vec<NodeReport<Member>>,
    /// Largest first.
    pub domains: Vec<Domain>,
    pub outside: Vec<Outsider>,
}

pub fn report(snapshot: &Snapshot) -> NodeReport<Member> {
    Survey::of(snapshot).report(&[Check::Fabric], Member::new)
}

impl Member {
    fn new(gpu: &Gpu) -> Self {
        let (state, detail) = join_state(gpu);
        // The other fields mean nothing until the GPU has joined.
        let joined = gpu.fabric.value().filter(|_| state == JoinState::Joined);
        let mask = gpu.fabric.value().and_then(|fabric| fabric.health_mask);
        let complaints = health_complaints(mask.unwrap_or_default());
        let inventory = gpu.inventory.as_ref();
        let platform = inventory.and_then(|inventory| inventory.platform.as_ref());
        // Outside a rack, the chassis is blank and the slot and tray are zeros.
        let in_rack = platform.filter(|platform: &&Platform| !platform.chassis_serial.is_empty());
        Self {
            gpu: gpu.id.clone(),
            state,
            detail,
            cluster_uuid: joined.map(|fabric| fabric.cluster_uuid.clone()),
            clique: joined.map(|fabric| fabric.clique),
            health: joined.and_then(Health::of),
            health_complaints: complaints.iter().map(|(text, _)| *text).collect(),
            ib_guid: platform.map(|platform| platform.ib_guid.clone()),
            chassis_serial: in_rack.map(|platform| platform.chassis_serial.clone()),
            slot: in_rack.map(|platform| platform.slot),
            tray: in_rack.map(|platform| platform.tray),
            host: platform.map(|platform| platform.host),
            module: inventory.and_then(|inventory| inventory.module),
        }
    }

    /// `None` unless it has joined a fabric that reaches beyond its node.
    pub fn domain(&self) -> Option<DomainId<'_>> {
        let is_real = |uuid: &&str| !uuid.trim_matches(['0', '-']).is_empty();
        self.cluster_uuid
            .as_deref()
            .filter(is_real)
            .zip(self.clique)
    }
}

fn join_state(gpu: &Gpu) -> (JoinState, Option<String>) {
    let fabric = match gpu.fabric.or_why_not() {
        _ if gpu.is_lost() => return (JoinState::Unreadable, why_silent(gpu)),
        Ok(fabric) => fabric,
        Err(_) if gpu.fabric == Reading::Unsupported => return (JoinState::Unsupported, None),
        Err(why) => return (JoinState::Unreadable, why_silent(gpu).or(Some(why))),
    };
    match fabric.state {
        FabricState::UNSUPPORTED => (JoinState::Unsupported, None),
        FabricState::NOT_STARTED => (JoinState::NotStarted, None),
        FabricState::IN_PROGRESS => (JoinState::Joining, None),
        FabricState::COMPLETE if fabric.status == 0 => (JoinState::Joined, None),
        FabricState::COMPLETE => (JoinState::Failed, Some(NvmlCode(fabric.status).to_string())),
        FabricState(other) => (
            JoinState::Unreadable,
            Some(format!("unknown state {other}")),
        ),
    }
}

impl Domain {
    pub fn id(&self) -> DomainId<'_> {
        (&self.cluster_uuid, self.clique)
    }
}

impl Rack {
    pub fn new(nodes: Vec<NodeReport<Member>>) -> Self {
        let mut domains = domains(&nodes);
        let of_them_all = common_domain(&nodes);
        // Snapshots of several racks can be given at once, and each rack has a domain of its own.
        let racks = nodes.iter().into_group_map_by(|node| chassis(node));
        let racks = racks
            .into_iter()
            .filter(|(chassis, trays)| chassis.is_some() && trays.len() > 1);
        let of_each: HashMap<_, _> = racks
            .map(|(chassis, trays)| (chassis, common_domain(trays)))
            .collect();

        let mut outside = Vec::new();
        for node in &nodes {
            let Some(common) = *of_each.get(&chassis(node)).unwrap_or(&of_them_all) else {
                continue;
            };
            for domain in &mut domains {
                domain.common |= domain.id() == common;
            }
            outside.extend(why_outside(node, common).map(|why| Outsider {
                node: node.node.clone(),
                why,
            }));
        }
        Self {
            nodes,
            domains,
            outside,
        }
    }
}

pub fn chassis(node: &NodeReport<Member>) -> Option<&str> {
    node.gpus
        .iter()
        .find_map(|gpu| gpu.chassis_serial.as_deref())
}

/// The one that has more of these nodes' GPUs than any other.
fn common_domain<'a>(
    nodes: impl IntoIterator<Item = &'a NodeReport<Member>>,
) -> Option<DomainId<'a>> {
    let members = nodes.into_iter().flat_map(|node| &node.gpus);
    let sizes = members.filter_map(Member::domain).counts();
    match sizes.into_iter().max_set_by_key(|(_, gpus)| *gpus)[..] {
        [(largest, _)] => Some(largest),
        _ => None,
    }
}

fn domains(nodes: &[NodeReport<Member>]) -> Vec<Domain> {
    let memberships = nodes.iter().flat_map(|node| {
        let domains = node.gpus.iter().filter_map(Member::domain);
        domains.map(|domain| (domain, &node.node))
    });
    memberships
        .into_group_map()
        .into_iter()
        .sorted()
        .map(|((cluster_uuid, clique), node_of_each_gpu)| Domain {
            cluster_uuid: cluster_uuid.to_owned(),
            clique,
            common: false,
            gpus: node_of_each_gpu.len(),
            nodes: node_of_each_gpu.into_iter().dedup().cloned().collect(),
        })
        .sorted_by_key(|domain| std::cmp::Reverse(domain.gpus))
        .collect()
}

/// A node that is partly outside cannot take its place in a job that spans the domain either.
fn why_outside(node: &NodeReport<Member>, common: DomainId) -> Option<String> {
    if let Some(why) = &node.not_read {
        return Some(format!("not read: {why}"));
    }
    let (common_cluster, _) = common;
    let strays = node
        .gpus
        .iter()
        .filter(|member| member.domain() != Some(common));
    let places = strays.map(|member| match (member.state, member.domain()) {
        (_, Some((cluster, clique))) if cluster == common_cluster => {
            format!("in clique {clique}")
        }
        (_, Some(_)) => "in another cluster".to_owned(),
        (JoinState::Joined, None) => "in a fabric that ends at the node".to_owned(),
        (JoinState::Joining, _) => "still joining".to_owned(),
        (JoinState::NotStarted, _) => "not yet joining".to_owned(),
        (JoinState::Failed, _) => "that failed to join".to_owned(),
        (JoinState::Unsupported, _) => "without a fabric".to_owned(),
        (JoinState::Unreadable, _) => "unreadable".to_owned(),
    });
    let places = places.sorted().dedup_with_count();
    let places = places.map(|(count, place)| format!("{} {place}", counted(count, "GPU")));
    let missing = node.notes.iter().filter(|note| note.is_missing_gpu);
    let why = places
        .chain(missing.map(|note| note.message.clone()))
        .join("; ");
    (!why.is_empty()).then_some(why)
}
