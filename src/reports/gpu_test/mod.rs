//! What `gpuvet test` prints.

mod bandwidth;

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::check::{self, Verdict};
use super::style::{BAD, GOOD, STRONG, WARNING};
use crate::model::{Check, Coverage, Exercise, Gpu, GpuId, GpuTest, TestSize, counted, printable};
pub use bandwidth::Bandwidth;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub check: check::Report,
    pub size: TestSize,
    pub tested: Vec<Tested>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Bandwidth>,
    #[serde(skip)]
    pub is_in_a_job: bool,
    #[serde(skip)]
    pub verbose: bool,
}

#[derive(Serialize)]
pub struct Tested {
    gpu: GpuId,
    memory_bytes: Option<Coverage>,
    multiprocessors: Option<Coverage>,
}

pub fn tested_gpus(test: &GpuTest, gpus: &[Gpu]) -> Vec<Tested> {
    let describe = |gpu: &Gpu| {
        let index = gpu.id.index?;
        test.has_reached(index).then(|| Tested {
            gpu: gpu.id.clone(),
            memory_bytes: test.coverage(index, Exercise::Memory),
            multiprocessors: test.coverage(index, Exercise::Compute),
        })
    };
    gpus.iter().filter_map(describe).collect()
}

impl Report {
    fn write_headline(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let check = &self.check;
        write!(f, "{STRONG}{}{STRONG:#}: ", check.node)?;
        let skipped = check
            .not_checked
            .iter()
            .filter(|it| it.check == Check::Test);
        match check.verdict {
            Verdict::Drain => write!(f, "{BAD}failed{BAD:#}")?,
            Verdict::Warning => {
                let warnings = counted(check.findings.len(), "warning");
                write!(f, "{WARNING}{warnings}{WARNING:#}")?;
            }
            Verdict::Healthy if self.tested.is_empty() => {
                let why = match skipped.map(|it| &it.why).unique().join("; ") {
                    _ if check.gpus == 0 => "there is no NVIDIA GPU".into(),
                    why if why.is_empty() => "the check is disabled".into(),
                    why => printable(&why),
                };
                return write!(f, "{WARNING}nothing was tested{WARNING:#}: {why}");
            }
            Verdict::Healthy => write!(f, "{GOOD}healthy{GOOD:#}")?,
        }
        let gpus = counted(self.tested.len(), "GPU");
        write!(f, " in the {} test of {gpus}", self.size)?;
        match check.verdict {
            Verdict::Healthy => write!(f, "{}", check.caveat()),
            Verdict::Warning | Verdict::Drain => Ok(()),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let check = &self.check;
        let is_one_line = !self.verbose && (self.is_in_a_job || check.findings.is_empty());
        self.write_headline(f)?;
        if is_one_line && let [first, rest @ ..] = &check.findings[..] {
            write!(f, ": {}", first.message)?;
            if !rest.is_empty() {
                write!(f, " (and {} more; see --verbose)", rest.len())?;
            }
        }
        writeln!(f)?;
        if !is_one_line {
            check.write_checks(f)?;
        }
        if let Some(reason) = check.reason.as_ref().filter(|_| !self.is_in_a_job) {
            writeln!(f, "Reason: {reason}")?;
            writeln!(
                f,
                "This command changes nothing: drain the node, unless it is out already."
            )?;
        }
        self.bandwidth.iter().try_for_each(|it| write!(f, "{it}"))
    }
}
