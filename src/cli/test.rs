//! `gpuvet test`: the checks, and then real work on the GPUs. It changes nothing, and needs no root.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;

use super::bandwidth::Bandwidth;
use super::check::{self, Verdict};
use super::output::{BAD, GOOD, STRONG, WARNING};
use super::{Common, Exit, Node, Outcome, snapshot};
use crate::checks::{CheckResults, NotChecked};
use crate::hooks::{self, DryRun, Process, Real};
use crate::host::store::Trouble;
use crate::model::config::{Config, SiteCheck};
use crate::model::{
    Check, Coverage, Exercise, Gpu, GpuId, GpuTest, Signal, TestFailure, TestRequest, TestSize,
    counted, printable,
};
use crate::policy::{self, Blocker, Event};
use crate::slurm::environment;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Also test most of the memory, time copies on every path, and set up multicast
    #[arg(long)]
    full: bool,
    /// List every check, even on a healthy node or in a job
    #[arg(long, short)]
    verbose: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    if environment::is_a_spare_task() {
        return Ok(Exit::Success);
    }
    let request = environment::test_request(match arguments.full {
        true => TestSize::Full,
        false => TestSize::Quick,
    });
    let mut node = open(common, &request)?;
    let left_to_root = leave_site_checks_to_root(&mut node.config);
    let process = work(&node, &request, common);
    if let (None, Some(Blocker::Trouble(trouble))) =
        (&process.task.observation, &process.task.blocker)
    {
        bail!("{trouble}");
    }

    let (passive, tested) = (process.task.results.clone(), process.task.gpu_test.clone());
    let snapshot = snapshot::of(process, &node);
    // On a node without GPUs a hook judges nothing.
    let mut results = match passive {
        Some(results) => CheckResults::clone(&results),
        None => policy::review(&snapshot).results,
    };
    results.not_checked.extend(left_to_root);
    let test = tested.as_deref().map(|(test, judged)| {
        results.absorb(&judged.results);
        test
    });
    let (obstacle, gpus) = (obstacle(&results, test), snapshot.observation.gpus());
    let report = Report {
        size: request.size,
        tested: test.map(|test| tested_gpus(test, gpus)).unwrap_or_default(),
        bandwidth: arguments.full.then(|| Bandwidth::of(test, gpus)),
        is_in_a_job: request.job.is_some(),
        verbose: arguments.verbose,
        check: check::Report::new(snapshot, results, arguments.verbose),
    };

    let has_failed = report.check.verdict == Verdict::Drain;
    if let Some(obstacle) = obstacle.filter(|_| !has_failed) {
        bail!(
            "cannot test {}: {}",
            report.check.node,
            printable(&obstacle)
        );
    }
    common.output.show(&report)?;
    Ok(if has_failed {
        Exit::Fault
    } else {
        Exit::Success
    })
}

/// An ordinary user cannot read the node's state, and goes without.
fn open(common: &Common, request: &TestRequest) -> anyhow::Result<Node> {
    let mut node = Node::open(common.options.node(), common.options.load_if_permitted()?);
    for trouble in &node.troubles {
        if !matches!(trouble, Trouble::Unreadable(..)) || rustix::process::geteuid().is_root() {
            let _ = writeln!(io::stderr(), "gpuvet: {trouble}");
        } else if request.job.is_some() {
            // The state says which logged faults have been repaired. The prolog knew, and let the job in.
            node.config.xid.lookback = Duration::ZERO;
        }
    }
    Ok(node)
}

/// They are written for root, and one that is denied a file would call a good node bad.
fn leave_site_checks_to_root(config: &mut Config) -> Option<NotChecked> {
    if rustix::process::geteuid().is_root() || config.checks.disable.contains(&Check::Site) {
        return None;
    }
    let checks = std::mem::take(&mut config.checks.site);
    checks.values().any(SiteCheck::is_on).then(|| NotChecked {
        check: Check::Site,
        signal: Signal::Site,
        gpu: None,
        why: "only root runs the site's checks".into(),
    })
}

/// Progress is a spinner on a terminal. Elsewhere only the full test shows any, and not in a job.
fn work(node: &Node, request: &TestRequest, common: &Common) -> Process {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
    let spinner = ProgressBar::new_spinner().with_style(style.expect("the template is sound"));
    spinner.enable_steady_tick(Duration::from_millis(200));
    let wants_lines =
        request.size == TestSize::Full && request.job.is_none() && !common.output.json;
    let say = |words: &str| {
        let line = format!("{}: {words}", printable(&node.name));
        if io::stderr().is_terminal() {
            spinner.set_message(line);
        } else if wants_lines {
            let _ = writeln!(io::stderr(), "{line}");
        }
    };
    let mut dry_run = DryRun::of(Real::new(&node.name, &node.config, say)).aloud();
    let process = hooks::run(Event::Test(request.clone()), &mut dry_run);
    spinner.finish_and_clear();
    process
}

/// Why the test could not be made at all. Few users may read the kernel log, so that is no reason.
fn obstacle(results: &CheckResults, test: Option<&GpuTest>) -> Option<String> {
    let mut skipped = results.not_checked.iter();
    let no_nvml = skipped
        .find(|it| it.signal == Signal::Driver)
        .map(|it| &it.why);
    let mut failures = test.into_iter().flat_map(GpuTest::failures);
    let no_cuda = failures.find_map(|(_, failure)| match failure {
        TestFailure::NoLibrary(why) => Some(why),
        _ => None,
    });
    let unprobed = (!results.probed).then(|| "its GPUs were not read".into());
    no_nvml.or(no_cuda).cloned().or(unprobed)
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    check: check::Report,
    size: TestSize,
    tested: Vec<Tested>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bandwidth: Option<Bandwidth>,
    #[serde(skip)]
    is_in_a_job: bool,
    #[serde(skip)]
    verbose: bool,
}

#[derive(Serialize)]
struct Tested {
    gpu: GpuId,
    memory_bytes: Option<Coverage>,
    multiprocessors: Option<Coverage>,
}

fn tested_gpus(test: &GpuTest, gpus: &[Gpu]) -> Vec<Tested> {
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
