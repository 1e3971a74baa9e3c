//! Whether a timed copy is slow, for its link or beside the paths that are like it. Speed only warns.

use itertools::Itertools;

use super::{find, share_out};
use crate::checks::boards::has_grace_cpu;
use crate::checks::topology::{self, Path};
use crate::checks::{CheckResults, Outcome, Problem};
use crate::model::{Architecture, GigabytesPerSecond, Gpu, GpuTest, Route, Signal, counted};

const SHARE_OF_NOMINAL: f64 = 0.5;
const SHARE_OF_MEDIAN: f64 = 0.85;
/// Pairs in one working node have been reported at 22 and 26 GB/s.
const SHARE_OF_MEDIAN_FOR_PCIE_PAIRS: f64 = 0.8;

/// Routes that agree in all of this should be equally fast.
#[derive(PartialEq)]
struct Kind<'a> {
    /// The model at each end, or `None` for the host.
    ends: [Option<&'a Option<String>>; 2],
    path: Option<Path>,
    nominal: Option<GigabytesPerSecond>,
}

fn ends(route: Route, gpus: &[Gpu]) -> [Option<&Gpu>; 2] {
    [route.from, route.to].map(|end| find(gpus, end?))
}

fn kind(route: Route, gpus: &[Gpu]) -> Kind<'_> {
    let [from, to] = ends(route, gpus);
    Kind {
        ends: [from, to].map(|end| Some(&end?.board.name)),
        path: from.zip(to).map(|(from, to)| topology::path(from, to)),
        nominal: nominal_rate(route, gpus),
    }
}

/// What the route's links, as they are negotiated, could carry in one direction.
pub fn nominal_rate(route: Route, gpus: &[Gpu]) -> Option<GigabytesPerSecond> {
    match ends(route, gpus) {
        [Some(from), Some(to)] => match topology::path(from, to) {
            Path::Nvlink(links) => Some(links? as f64 * nvlink_rate(from)?),
            Path::Unknown => None,
            _ => Some(pcie_rate(from)?.min(pcie_rate(to)?)),
        },
        [from, to] => pcie_rate(from.or(to)?),
    }
}

fn pcie_rate(gpu: &Gpu) -> Option<GigabytesPerSecond> {
    // A Grace CPU reaches its GPUs over other links, whose rate we do not read.
    if gpu.board.device_id.is_some_and(has_grace_cpu) {
        return None;
    }
    let by_generation = [0.25, 0.5, 0.985, 1.969, 3.938, 7.563];
    let generation = *gpu.condition.pcie_generation.value()? as usize;
    let lanes = f64::from(*gpu.condition.pcie_width.value()?);
    Some(by_generation.get(generation.checked_sub(1)?)? * lanes)
}

/// For one link. Drivers report either the data rate or the signalling rate, which is a little higher.
fn nvlink_rate(gpu: &Gpu) -> Option<GigabytesPerSecond> {
    let data_rate: f64 = match gpu.board.architecture? {
        Architecture::BLACKWELL => 50.0,
        older if older < Architecture::BLACKWELL => 25.0,
        _ => return None,
    };
    let speeds = gpu.inventory.iter();
    let reported = speeds
        .flat_map(|it| it.link_megabytes_per_second.values())
        .max();
    Some(reported.map_or(data_rate, |rate| data_rate.min(*rate as f64 / 1e3)))
}

pub fn judge(test: &GpuTest, gpus: &[Gpu], results: &mut CheckResults) {
    let timed = test.speeds();
    let timed = timed
        .map(|(route, speed)| (route, speed, kind(route, gpus)))
        .collect_vec();
    let complaint = |(route, speed, kind): &(Route, GigabytesPerSecond, Kind)| {
        let alike = timed.iter().filter(|(_, _, other)| other == kind);
        let speeds = alike
            .map(|(_, speed, _)| *speed)
            .sorted_by(f64::total_cmp)
            .collect_vec();
        let median = speeds[speeds.len() / 2];
        let share = match kind.path {
            None | Some(Path::Nvlink(_)) => SHARE_OF_MEDIAN,
            Some(_) => SHARE_OF_MEDIAN_FOR_PCIE_PAIRS,
        };
        let yardstick = if *speed < share * median {
            format!("like paths carry {median:.0}")
        } else {
            let nominal = kind
                .nominal
                .filter(|rate| *speed < SHARE_OF_NOMINAL * rate)?;
            format!("the nominal rate is {nominal:.0}")
        };
        Some((
            *route,
            format!("{speed:.0} GB/s {route}, where {yardstick}"),
        ))
    };
    let slow = timed.iter().filter_map(complaint).collect_vec();

    let id = |gpu| find(gpus, gpu).map(|gpu| &gpu.id);
    let routes = slow.iter().map(|(route, _)| *route).collect_vec();
    let shares = share_out(routes.clone());
    // When most GPUs are slow, the cause is something that they share.
    let blamed = match shares.len() > 1.max(test.gpus.len() / 2) {
        true => vec![(None, routes)],
        false => shares
            .into_iter()
            .map(|(gpu, its)| (id(gpu), its))
            .collect(),
    };
    for (gpu, routes) in blamed {
        let first = slow.iter().find(|(route, _)| *route == routes[0]);
        let problem = Problem::new(format!(
            "copies slowly on {}",
            counted(routes.len(), "path")
        ))
        .detail(first.map_or("", |(_, words)| words));
        results.add(Signal::Bandwidth, gpu, problem.warn());
    }
    for gpu in timed.iter().flat_map(|(route, ..)| route.gpus()).unique() {
        results.add(Signal::Bandwidth, id(gpu), Ok(Outcome::Good));
    }
}
