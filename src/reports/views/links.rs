//! Every NVLink of a node, and each GPU's bandwidth against what it should have.

use serde::Serialize;

use super::survey::{NodeReport, Survey, why_silent};
use crate::model::{
    Architecture, ByLink, Check, FarEnd, Gpu, GpuId, LinkCounter, LinkIndex, LinkState, PciAddress,
    Signal, Snapshot,
};

/// In one direction, as NVML gives it.
pub type MegabytesPerSecond = u64;

#[derive(Debug, Serialize)]
pub struct GpuLinks {
    pub gpu: GpuId,
    pub name: Option<String>,
    pub not_read: Option<String>,
    pub switched_off: Option<&'static str>,
    /// Sleeping links count. `None` unless every link could be read.
    pub links_up: Option<usize>,
    pub links_expected: Option<usize>,
    pub megabytes_per_second: Option<MegabytesPerSecond>,
    pub expected_megabytes_per_second: Option<MegabytesPerSecond>,
    pub links: Vec<Link>,
    /// Whether each link to a Grace CPU is up.
    pub c2c: ByLink<bool>,
}

#[derive(Debug, Serialize)]
pub struct Link {
    pub link: LinkIndex,
    #[serde(flatten)]
    pub status: LinkStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LinkStatus {
    pub state: LinkState,
    /// Down though it should be up. NVML says the same of a link that was never wired.
    pub failed: bool,
    pub slow: bool,
    pub generation: Option<&'static str>,
    pub megabytes_per_second: Option<MegabytesPerSecond>,
    pub far_end: Option<Remote>,
    pub errors: Errors,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remote {
    pub kind: RemoteKind,
    pub pci: Option<PciAddress>,
    /// NVML's index, for a GPU of this node.
    pub index: Option<u32>,
    /// The link no longer says, but this is where it led while it was up.
    pub remembered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemoteKind {
    Gpu,
    Switch,
}

/// Since the driver loaded. `None` where this link does not report it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Errors {
    pub replays: Option<u64>,
    pub crc_errors: Option<u64>,
    pub recoveries: Option<u64>,
    pub failed_recoveries: Option<u64>,
    pub bit_error_rate: Option<f64>,
}

pub fn report(snapshot: &Snapshot) -> NodeReport<GpuLinks> {
    let survey = Survey::of(snapshot);
    survey.report(&[Check::Nvlink, Check::NvlinkErrors], |gpu| {
        GpuLinks::new(gpu, &survey)
    })
}

impl GpuLinks {
    fn new(gpu: &Gpu, survey: &Survey) -> Self {
        let not_read = why_silent(gpu);
        let remembered_name = || survey.snapshot.state.known(&gpu.id)?.board.name.clone();
        // A lost GPU fails the query for every position, whether it has that link or not.
        let positions = gpu.nvlink.states.iter().filter(|_| !gpu.is_lost());
        let links = positions.map(|(&link, &state)| Link {
            link,
            status: LinkStatus::new(gpu, link, state, survey),
        });

        let is_complete = not_read.is_none() && gpu.nvlink.unreadable().next().is_none();
        let total: Option<MegabytesPerSecond> = gpu
            .nvlink
            .working()
            .try_fold(0u64, |total, link| total.checked_add(speed(gpu, link)?));
        let links_up = is_complete.then(|| gpu.nvlink.working().count());
        // Where nothing says how many there should be, only the speed of those that work is judged.
        let links_expected = survey.expected_links(gpu).filter(|count| *count > 0);
        let links_to_rate = links_expected.or(links_up).filter(|count| *count > 0);
        Self {
            gpu: gpu.id.clone(),
            name: gpu.board.name.clone().or_else(remembered_name),
            switched_off: survey.why_nvlink_is_off(gpu),
            links_up,
            links_expected,
            megabytes_per_second: total.filter(|_| is_complete && !gpu.nvlink.states.is_empty()),
            expected_megabytes_per_second: links_to_rate
                .and_then(|count| rated_speed(gpu)?.checked_mul(count as u64)),
            links: links.collect(),
            c2c: gpu.nvlink.c2c.clone(),
            not_read,
        }
    }
}

impl LinkStatus {
    fn new(gpu: &Gpu, link: LinkIndex, state: LinkState, survey: &Survey) -> Self {
        let speed = speed(gpu, link);
        let version = gpu
            .inventory
            .as_ref()
            .and_then(|inventory| inventory.link_versions.get(&link));
        let count = |counter| gpu.nvlink.counters.get(&counter)?.get(&link).copied();
        let rate = gpu.nvlink.bit_error_rates.get(&link);
        Self {
            state,
            failed: state == LinkState::Down && should_be_up(gpu, link, survey),
            slow: speed
                .zip(rated_speed(gpu))
                .is_some_and(|(speed, rated)| state == LinkState::Up && speed < rated / 10 * 9),
            generation: version.and_then(|version| generation(*version)),
            megabytes_per_second: speed,
            far_end: far_end(gpu, link, survey),
            errors: Errors {
                replays: count(LinkCounter::Replays),
                crc_errors: count(LinkCounter::CrcErrors),
                recoveries: count(LinkCounter::Recoveries),
                failed_recoveries: count(LinkCounter::FailedRecoveries),
                bit_error_rate: rate.map(|rate| rate.per_bit()),
            },
        }
    }

    pub fn needs_a_look(&self) -> bool {
        self.failed || self.slow || self.state == LinkState::Unreadable || self.errors.any()
    }
}

impl Errors {
    /// `None` if the link reports no counter.
    pub fn total(&self) -> Option<u64> {
        let counts = [
            self.replays,
            self.crc_errors,
            self.recoveries,
            self.failed_recoveries,
        ];
        counts.into_iter().flatten().reduce(u64::saturating_add)
    }

    fn any(&self) -> bool {
        self.total() > Some(0) || self.bit_error_rate > Some(0.0)
    }
}

fn speed(gpu: &Gpu, link: LinkIndex) -> Option<MegabytesPerSecond> {
    let speeds = &gpu.inventory.as_ref()?.link_megabytes_per_second;
    speeds.get(&link).copied()
}

/// What one healthy link of this GPU reports.
///
/// Drivers give either the signalling rate or the rounder data rate, and Ampere's bridge cards have
/// narrower links. So a generation has several good speeds, and the GPU's fastest link picks one.
fn rated_speed(gpu: &Gpu) -> Option<MegabytesPerSecond> {
    const VOLTA: Architecture = Architecture(5);
    let good: [MegabytesPerSecond; 2] = match gpu.board.architecture? {
        VOLTA => [25_781, 25_000],
        Architecture::AMPERE => [25_000, 14_062],
        Architecture::HOPPER => [26_562, 25_000],
        Architecture::BLACKWELL => [53_125, 50_000],
        _ => return None,
    };
    let speeds = gpu.nvlink.working().filter_map(|link| speed(gpu, link));
    let fastest = speeds.max().filter(|fastest| good.contains(fastest));
    Some(fastest.unwrap_or(good[0]))
}

/// NVML numbers the versions in order of release.
fn generation(version: u32) -> Option<&'static str> {
    let names = ["1", "2", "2.2", "3", "3.1", "4", "5", "6"];
    names.get(version.checked_sub(1)? as usize).copied()
}

/// On a GPU that is short of links, those that it never used are still not at fault.
fn should_be_up(gpu: &Gpu, link: LinkIndex, survey: &Survey) -> bool {
    let expected = survey.expected_links(gpu).unwrap_or(usize::MAX);
    let known = survey.snapshot.state.known(&gpu.id);
    let was_never_used = known
        .is_some_and(|known| known.links.len() >= expected && !known.links.contains_key(&link));
    survey.finds_fault(Signal::Links, gpu) && !was_never_used
}

fn far_end(gpu: &Gpu, link: LinkIndex, survey: &Survey) -> Option<Remote> {
    let describe = |end: FarEnd, remembered| {
        let (kind, pci) = match end {
            FarEnd::Gpu(pci) => (RemoteKind::Gpu, pci),
            FarEnd::Switch(pci) => (RemoteKind::Switch, pci),
            FarEnd::Unknown => return None,
        };
        let is_there = |other: &&Gpu| pci.is_some() && other.id.pci == pci;
        let neighbour = survey.gpus().iter().find(is_there);
        Some(Remote {
            kind,
            pci,
            index: neighbour.and_then(|other| other.id.index),
            remembered,
        })
    };
    let read = || describe(*gpu.nvlink.far_ends.get(&link)?, false);
    let remembered = || {
        let known = survey.snapshot.state.known(&gpu.id)?;
        describe((*known.links.get(&link)?)?, true)
    };
    read().or_else(remembered)
}
