//! `gpuvet test`: the checks, and then real work on the GPUs. It changes nothing, and needs no root.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::warn;
use super::{Common, Exit, Node, Outcome, snapshot};
use crate::checks::{CheckResults, NotChecked};
use crate::hooks::{self, DryRun, Process, Real};
use crate::host::store::Trouble;
use crate::model::config::{Config, SiteCheck};
use crate::model::{Check, GpuTest, Signal, TestFailure, TestRequest, TestSize, printable};
use crate::policy::{self, Blocker, Event};
use crate::reports::check::{self, Verdict};
use crate::reports::gpu_test::{Bandwidth, Report, tested_gpus};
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
            warn(trouble);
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
