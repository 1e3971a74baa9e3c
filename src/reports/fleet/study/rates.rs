//! How often each error comes, in the whole fleet and in each model of GPU.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::diagnosis::numbered;
use super::errors::{Error, Fault, distinct};
use super::impact::Impact;
use super::verdicts::Verdict;
use super::{Estimate, Method};
use crate::checks::xid::catalog;
use crate::model::{Class, EventName};
use crate::reports::fleet::short_name;

const ROW_REMAPPED: u32 = 63;
const REMAP_FAILED: u32 = 64;

/// Mean time between errors. All is `None` without an error, or without the fleet's size.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mtbe {
    pub mtbe_gpu_hours: Option<f64>,
    pub mtbe_gpu_hours_low: Option<f64>,
    pub mtbe_gpu_hours_high: Option<f64>,
    pub mtbe_gb_hours: Option<f64>,
    pub mtbe_gb_hours_low: Option<f64>,
    pub mtbe_gb_hours_high: Option<f64>,
}

impl Mtbe {
    fn new(count: usize, gpu_hours: Option<f64>, memory_gb: Option<f64>) -> Self {
        let estimate = Estimate::mean_time_between(count, gpu_hours);
        let per_gb = estimate.zip(memory_gb);
        Self {
            mtbe_gpu_hours: estimate.map(|hours| hours.value),
            mtbe_gpu_hours_low: estimate.map(|hours| hours.low),
            mtbe_gpu_hours_high: estimate.map(|hours| hours.high),
            mtbe_gb_hours: per_gb.map(|(hours, gb)| hours.value * gb),
            mtbe_gb_hours_low: per_gb.map(|(hours, gb)| hours.low * gb),
            mtbe_gb_hours_high: per_gb.map(|(hours, gb)| hours.high * gb),
        }
    }

    pub fn per_gb(self) -> Option<Estimate> {
        Some(Estimate {
            value: self.mtbe_gb_hours?,
            low: self.mtbe_gb_hours_low?,
            high: self.mtbe_gb_hours_high?,
        })
    }

    pub fn per_gpu(self) -> Option<Estimate> {
        Some(Estimate {
            value: self.mtbe_gpu_hours?,
            low: self.mtbe_gpu_hours_low?,
            high: self.mtbe_gpu_hours_high?,
        })
    }
}

#[derive(Debug, Serialize)]
pub struct ErrorRate {
    #[serde(flatten)]
    pub name: EventName,
    pub summary: &'static str,
    pub class: Class,
    pub count: usize,
    pub devices: usize,
    #[serde(flatten)]
    pub mtbe: Mtbe,
    pub jobs_hit: usize,
    pub jobs_failed: usize,
    pub failure_chance: Option<Estimate>,
    pub jobs_hung: usize,
    /// Of failing or hanging.
    pub kill_chance: Option<Estimate>,
    /// Jobs whose verdict from gpuvet names this error as the root.
    pub jobs_blamed: usize,
}

impl ErrorRate {
    pub fn is_an_xid(&self) -> bool {
        self.name.xid().is_some()
    }

    pub fn short_name(&self) -> String {
        short_name(self.name)
    }
}

/// The commonest first.
pub fn by_name(
    errors: &[Error],
    impact: Option<&Impact>,
    verdicts: &[Verdict],
    method: &Method,
) -> Vec<ErrorRate> {
    let blamed = verdicts
        .iter()
        .filter_map(|verdict| Some((numbered(verdict.code?), &verdict.job)));
    let blamed = blamed.into_group_map();
    let groups = errors
        .iter()
        .into_group_map_by(|error| error.name)
        .into_iter();
    let groups = groups.sorted_by_key(|(name, errors)| (Reverse(errors.len()), *name));
    let rates = groups.map(|(name, errors)| {
        let entry = catalog::entry(name);
        let toll = impact
            .and_then(|impact| impact.by_name.get(&name).copied())
            .unwrap_or_default();
        ErrorRate {
            name,
            summary: entry.summary,
            class: entry.class,
            count: errors.len(),
            devices: distinct(errors.iter().map(|error| (&error.node, error.pci))),
            mtbe: Mtbe::new(
                errors.len(),
                method.gpu_hours(),
                method.hardware.memory_gb(),
            ),
            jobs_hit: toll.hit,
            jobs_failed: toll.failed,
            failure_chance: Estimate::share(toll.failed, toll.hit),
            jobs_hung: toll.hung,
            kill_chance: Estimate::share(toll.failed + toll.hung, toll.hit),
            jobs_blamed: blamed.get(&name).map_or(0, distinct),
        }
    });
    rates.collect()
}

#[derive(Debug, Serialize)]
pub struct Memory {
    /// Each such error ends in a remapped row or a failure to remap one, so these are their sum.
    pub uncorrectable: usize,
    pub remapped: usize,
    pub remap_failures: usize,
    pub remap_success: Option<Estimate>,
    #[serde(flatten)]
    pub mtbe: Mtbe,
}

impl Memory {
    pub fn of<'a>(
        errors: impl Iterator<Item = &'a Error>,
        gpu_hours: Option<f64>,
        memory_gb: Option<f64>,
    ) -> Self {
        let counts = errors.filter_map(|error| error.name.xid()).counts();
        let [remapped, remap_failures] =
            [ROW_REMAPPED, REMAP_FAILED].map(|code| counts.get(&code).copied().unwrap_or(0));
        let uncorrectable = remapped + remap_failures;
        Self {
            uncorrectable,
            remapped,
            remap_failures,
            remap_success: Estimate::share(remapped, uncorrectable),
            mtbe: Mtbe::new(uncorrectable, gpu_hours, memory_gb),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct ModelRates {
    pub name: String,
    pub gpus: u64,
    pub faults: usize,
    pub mtbf_gpu_hours: Option<Estimate>,
    pub memory: Memory,
    pub xids: Vec<XidCount>,
}

#[derive(Debug, Serialize)]
pub struct XidCount {
    pub code: u32,
    pub count: usize,
    #[serde(flatten)]
    pub mtbe: Mtbe,
}

pub fn by_model(errors: &[Error], faults: &[&Fault], method: &Method) -> Vec<ModelRates> {
    let rates = method.hardware.models.iter().map(|model| {
        let gpu_hours = Some(model.gpus() as f64 * method.hours());
        let memory_gb = model.memory_gb.or(method.hardware.memory_gb);
        let errors = || {
            errors
                .iter()
                .filter(|error| model.nodes.contains(&error.node))
        };
        let faults = faults
            .iter()
            .filter(|fault| model.nodes.contains(&fault.node))
            .count();
        let xids = errors()
            .filter_map(|error| error.name.xid())
            .counts()
            .into_iter()
            .sorted();
        let xids = xids.map(|(code, count)| XidCount {
            code,
            count,
            mtbe: Mtbe::new(count, gpu_hours, memory_gb),
        });
        ModelRates {
            name: model.name.clone(),
            gpus: model.gpus(),
            faults,
            mtbf_gpu_hours: Estimate::mean_time_between(faults, gpu_hours),
            memory: Memory::of(errors(), gpu_hours, memory_gb),
            xids: xids.collect(),
        }
    });
    rates.collect()
}
