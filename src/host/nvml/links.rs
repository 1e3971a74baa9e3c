//! Reads a GPU's NVLinks, its peers and its place in the fabric.

use itertools::{Itertools, iproduct};
use nvml_wrapper_sys::bindings as sys;

use super::device::{Answer, Device, Field, Handle, Plain, pci_address};
use crate::model::{
    Architecture, BitErrorRate, ByLink, Depth, Fabric, FabricState, FarEnd, LinkCounter, LinkIndex,
    LinkState, Nvlink, NvmlCode, Peer, Reading,
};

// Field ids.
pub const LINK_COUNT: u32 = 91;
pub const LINKS_TO_SWITCHES: u32 = 147;
const LINK_SPEED: u32 = 164;
const LINK_STATE: u32 = 165;
pub const C2C_COUNT: u32 = 170;
const C2C_STATUS: u32 = 171;
const BIT_ERROR_RATE: u32 = 220;
const COUNTERS_THROUGH_HOPPER: [(LinkCounter, u32); 3] = [
    (LinkCounter::Replays, 161),
    (LinkCounter::Recoveries, 162),
    (LinkCounter::CrcErrors, 163),
];
const COUNTERS_FROM_BLACKWELL: [(LinkCounter, u32); 2] = [
    (LinkCounter::Recoveries, 213),
    (LinkCounter::FailedRecoveries, 214),
];

const POSITIONS_THROUGH_BLACKWELL: LinkIndex = 18;
const MOST_POSITIONS: LinkIndex = 36;

pub fn nvlink(
    gpu: &Device,
    [count, links_to_switches, c2c_count]: [Answer<u64>; 3],
    architecture: Option<Architecture>,
    depth: Depth,
) -> Nvlink {
    // The count may fall when a link dies, so it only picks between the two limits.
    let has_few = count.is_ok_and(|count| count <= POSITIONS_THROUGH_BLACKWELL.into())
        && architecture.is_some_and(|chip| chip <= Architecture::BLACKWELL);
    let positions = match has_few {
        true => POSITIONS_THROUGH_BLACKWELL,
        false => MOST_POSITIONS,
    };
    let mut nvlink = Nvlink {
        states: states(gpu, positions),
        links_to_switches: links_to_switches.into(),
        ..Nvlink::default()
    };
    if depth == Depth::Survey {
        nvlink.far_ends = nvlink
            .states
            .keys()
            .map(|link| (*link, far_end(gpu, *link)))
            .collect();
    }

    // A chip that we do not know gets both sets of questions.
    if architecture.is_none_or(|chip| chip != Architecture::BLACKWELL) {
        read_counters(gpu, COUNTERS_THROUGH_HOPPER, &mut nvlink);
    }
    if architecture.is_none_or(|chip| chip > Architecture::HOPPER) {
        read_counters(gpu, COUNTERS_FROM_BLACKWELL, &mut nvlink);
        nvlink.bit_error_rates = per_link(gpu, BIT_ERROR_RATE, nvlink.working())
            .into_iter()
            .map(|(link, rate)| (link, BitErrorRate(rate)))
            .collect();
    }

    let c2c_links = (0..MOST_POSITIONS).take(c2c_count.unwrap_or(0) as usize);
    nvlink.c2c = per_link(gpu, C2C_STATUS, c2c_links)
        .into_iter()
        .map(|(link, status)| (link, status == 1))
        .collect();
    nvlink
}

/// The field covers every link in one call, and knows more states than the plain call does.
fn states(gpu: &Device, positions: LinkIndex) -> ByLink<LinkState> {
    const ACTIVE: u64 = 1;
    const ASLEEP: u64 = 2;
    const CARRIES_NO_TRAFFIC: u64 = 3;
    let fields = per_link(gpu, LINK_STATE, 0..positions);
    let state = |link| match fields.get(&link).copied() {
        Some(ACTIVE) => Some(LinkState::Up),
        Some(ASLEEP) => Some(LinkState::Asleep),
        Some(CARRIES_NO_TRAFFIC) => Some(LinkState::Down),
        // Only the plain call is known to tell a link that is down from one that is not there.
        _ => plain_state(gpu, link),
    };
    (0..positions)
        .filter_map(|link| Some((link, state(link)?)))
        .collect()
}

/// `None` for a position that this GPU lacks. GPUs differ in which of two codes they give for that.
fn plain_state(gpu: &Device, link: LinkIndex) -> Option<LinkState> {
    match gpu.get_at(&gpu.lib().nvmlDeviceGetNvLinkState, link) {
        Ok(0) => Some(LinkState::Down),
        Ok(1) => Some(LinkState::Up),
        Err(code) if code == NvmlCode::INVALID_ARGUMENT || code.means_unsupported() => None,
        Ok(_) | Err(_) => Some(LinkState::Unreadable),
    }
}

fn read_counters<const N: usize>(
    gpu: &Device,
    counters: [(LinkCounter, u32); N],
    nvlink: &mut Nvlink,
) {
    let counts = fields_per_link(gpu, counters.map(|(_, field)| field), nvlink.working());
    let named = counters.map(|(counter, _)| counter).into_iter().zip(counts);
    nvlink
        .counters
        .extend(named.filter(|(_, counts)| !counts.is_empty()));
}

fn per_link(gpu: &Device, field: u32, links: impl Iterator<Item = LinkIndex>) -> ByLink<u64> {
    let [values] = fields_per_link(gpu, [field], links);
    values
}

/// Several fields for several links in one call, leaving out the links that do not answer.
fn fields_per_link<const N: usize>(
    gpu: &Device,
    fields: [u32; N],
    links: impl Iterator<Item = LinkIndex>,
) -> [ByLink<u64>; N] {
    let links = links.collect_vec();
    let questions = iproduct!(fields, &links).map(|(field, link)| Field(field, (*link).into()));
    let mut answers = gpu.fields(&questions.collect_vec()).into_iter();
    fields.map(|_| {
        let answered = links.iter().zip(&mut answers);
        answered
            .filter_map(|(link, answer)| Some((*link, answer.ok()?)))
            .collect()
    })
}

pub fn speeds(gpu: &Device, nvlink: &Nvlink) -> ByLink<u64> {
    per_link(gpu, LINK_SPEED, nvlink.working())
}

fn far_end(gpu: &Device, link: LinkIndex) -> FarEnd {
    let nvml = gpu.lib();
    let address = || {
        let info = gpu.get_at(&nvml.nvmlDeviceGetNvLinkRemotePciInfo_v2, link);
        // For a device that is not on our bus, the address may be filled with ones or with zeros.
        pci_address(&info.ok()?)
            .filter(|pci| pci.device != u8::MAX && (pci.domain, pci.bus, pci.device) != (0, 0, 0))
    };
    match gpu.get_at(&nvml.nvmlDeviceGetNvLinkRemoteDeviceType, link) {
        Ok(0) => FarEnd::Gpu(address()),
        Ok(2) => FarEnd::Switch(address()),
        _ => FarEnd::Unknown,
    }
}

pub fn peers<'a>(
    gpu: &Device,
    others: impl Iterator<Item = (u32, Handle<'a>)>,
    depth: Depth,
) -> Vec<Peer> {
    let ask = |(index, peer)| Peer {
        index,
        nvlink_status: gpu.nvlink_peer_status(peer).into(),
        pcie_ancestor: if depth == Depth::Survey {
            gpu.pcie_ancestor(peer).into()
        } else {
            Reading::Unread
        },
    };
    let is_not_enough =
        |peer: &Peer| depth == Depth::Survey || peer.nvlink_status != Reading::Value(0);
    others
        .map(ask)
        .take_while_inclusive(is_not_enough)
        .collect()
}

/// Asks for the newest structure first. Version numbers prove nothing, since NVIDIA backports.
pub fn fabric(gpu: &Device) -> Reading<Fabric> {
    const VERSION_2: u32 = size_of::<sys::nvmlGpuFabricInfo_v2_t>() as u32 | 2 << 24;
    let is_wrong_call = |answer: &Answer<Fabric>| {
        matches!(
            answer,
            Err(NvmlCode::WRONG_STRUCT_VERSION
                | NvmlCode::FUNCTION_NOT_FOUND
                | NvmlCode::INVALID_ARGUMENT
                | NvmlCode::DEPRECATED)
        )
    };
    let mut answer = versioned_fabric(gpu, sys::nvmlGpuFabricInfoV_t::version(3));
    if is_wrong_call(&answer) {
        // Version 2 is the first part of version 3.
        answer = versioned_fabric(gpu, VERSION_2).map(|fabric| Fabric {
            health_summary: None,
            ..fabric
        });
    }
    if is_wrong_call(&answer) {
        let first = gpu.get(&gpu.lib().nvmlDeviceGetGpuFabricInfo);
        answer =
            first.map(|info| membership(info.state, info.status, info.clusterUuid, info.cliqueId));
    }
    answer.into()
}

fn versioned_fabric(gpu: &Device, version: u32) -> Answer<Fabric> {
    let request = sys::nvmlGpuFabricInfoV_t {
        version,
        ..Plain::zeroed()
    };
    let info = gpu.fill(&gpu.lib().nvmlDeviceGetGpuFabricInfoV, request)?;
    Ok(Fabric {
        health_mask: Some(info.healthMask),
        health_summary: Some(info.healthSummary),
        ..membership(info.state, info.status, info.clusterUuid, info.cliqueId)
    })
}

fn membership(state: u8, status: u32, cluster: [u8; 16], clique: u32) -> Fabric {
    let hex = format!("{:032x}", u128::from_be_bytes(cluster));
    let cluster_uuid = [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-");
    Fabric {
        state: FabricState(state),
        status,
        cluster_uuid,
        clique,
        health_mask: None,
        health_summary: None,
    }
}
