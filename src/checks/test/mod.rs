//! `test`: what came of real work on the GPUs.
//!
//! A fault drains only if it repeats in a new process while another GPU passes the same step. Whatever
//! fails everywhere is more likely a bug of ours, or of the driver, than so many bad GPUs.

mod failure;
mod speed;

use itertools::Itertools;
use strum::VariantArray;

use super::{CheckResults, Outcome, Problem};
use crate::model::{
    Drain, Exercise, Gpu, GpuId, GpuIndex, GpuTest, Passed, Remedy, Route, Signal, TestFailure,
    TestSize, TestStep, counted,
};
use failure::{Meaning, detail, meaning, summary};

pub use failure::is_a_fault;
pub use speed::nominal_rate;

#[derive(Debug, Default)]
pub struct TestResults {
    pub results: CheckResults,
    /// What failed for certain, whether or not a GPU can be blamed. It keeps a repaired node out.
    pub failures: Vec<String>,
}

impl TestResults {
    /// For `checks.drain-on`. No probe can read these again, so they are held like the test's other faults.
    pub fn drain_on_warnings(&mut self) {
        let findings = self.results.findings.iter_mut();
        for warning in findings.filter(|finding| finding.drain.is_none()) {
            warning.drain = Some(Drain::event(Remedy::Reset).inferred());
            let failure = warning.symptom.headline();
            if !self.failures.contains(&failure) {
                self.failures.push(failure);
            }
        }
    }
}

/// `gpus` is the probe that came before the test.
pub fn judge(test: &GpuTest, gpus: &[Gpu]) -> TestResults {
    let mut judge = Judge {
        test,
        gpus,
        out: TestResults::default(),
    };
    for (gpu, why) in &test.left_out {
        let results = &mut judge.out.results;
        results.add(Signal::Cuda, Some(gpu), Err(why.clone()));
    }
    if test.gpus.is_empty() && test.left_out.is_empty() {
        let why = "no GPU here is this job's, or in CUDA_VISIBLE_DEVICES";
        judge.skip(Signal::Cuda, None, why);
    }
    judge.set_up();
    test.gpus.iter().for_each(|gpu| judge.alone(gpu.index));
    if test.size == TestSize::Full && !test.gpus.is_empty() {
        judge.copies();
        speed::judge(test, gpus, &mut judge.out.results);
        judge.multicast();
    }
    judge.out
}

/// The faults that one GPU has met by itself. Each ended a process of its own.
pub fn own_faults(test: &GpuTest, gpu: GpuIndex) -> Vec<(TestStep, &TestFailure)> {
    let is_its_own = |step| matches!(step, TestStep::Alone(it, _) if it == gpu);
    test.failures()
        .filter(|(step, failure)| is_its_own(*step) && is_a_fault(failure))
        .collect()
}

/// The routes that have met a fault, each with how often.
pub fn faulty_routes(test: &GpuTest) -> Vec<(Route, usize)> {
    let routes = test.failures().filter_map(|(step, failure)| match step {
        TestStep::Copy(route) if is_a_fault(failure) => Some(route),
        _ => None,
    });
    // A second try comes straight after the first.
    let routes = routes.dedup_with_count();
    routes.map(|(count, route)| (route, count)).collect()
}

/// Every route among these GPUs, the host's first.
pub fn routes(gpus: &[GpuIndex]) -> Vec<Route> {
    let ends = gpus.iter().copied().map(Some);
    let with_host = ends.clone().flat_map(|gpu| [(None, gpu), (gpu, None)]);
    let pairs = ends.clone().cartesian_product(ends);
    with_host
        .chain(pairs.filter(|(from, to)| from != to))
        .map(|(from, to)| Route { from, to })
        .collect()
}

/// Blames the fewest GPUs for these routes: first the one that most of them touch, and in a tie the sender.
fn share_out(mut routes: Vec<Route>) -> Vec<(GpuIndex, Vec<Route>)> {
    let mut shares = Vec::new();
    loop {
        let others = |gpu: &GpuIndex| routes.iter().filter(|it| !it.touches(*gpu)).count();
        let ends = routes.iter().flat_map(|route| route.gpus());
        let Some(gpu) = ends.min_by_key(others) else {
            return shares;
        };
        let its_own = routes.extract_if(.., |route| route.touches(gpu));
        shares.push((gpu, its_own.collect()));
    }
}

fn find(gpus: &[Gpu], index: GpuIndex) -> Option<&Gpu> {
    gpus.iter().find(|gpu| gpu.id.index == Some(index))
}

fn signal(step: TestStep) -> Signal {
    match step {
        TestStep::Alone(_, Exercise::Context | Exercise::RoundTrip) => Signal::Cuda,
        TestStep::Alone(_, Exercise::Memory) => Signal::MemoryPattern,
        TestStep::Alone(_, Exercise::Compute) => Signal::Compute,
        TestStep::Copy(_) => Signal::Copies,
        TestStep::Multicast => Signal::Multicast,
    }
}

fn setting(step: TestStep) -> String {
    match step {
        TestStep::Alone(_, Exercise::Context) => "in starting CUDA".into(),
        TestStep::Alone(_, Exercise::RoundTrip) => "in a round trip".into(),
        TestStep::Alone(_, Exercise::Memory) => "in the memory test".into(),
        TestStep::Alone(_, Exercise::Compute) => "in arithmetic".into(),
        TestStep::Copy(route) => format!("in a copy {route}"),
        TestStep::Multicast => "in multicast".into(),
    }
}

/// Whether a pass of one step shows that the test itself is not why the other failed.
fn is_a_control(passed: TestStep, failed: TestStep) -> bool {
    match (passed, failed) {
        (TestStep::Alone(other, same), TestStep::Alone(gpu, exercise)) => {
            other != gpu && same == exercise
        }
        (TestStep::Copy(other), TestStep::Copy(route)) if route.is_between_gpus() => {
            other.is_between_gpus()
        }
        (TestStep::Copy(other), TestStep::Copy(route)) => !other.gpus().any(|it| route.touches(it)),
        _ => false,
    }
}

struct Judge<'a> {
    test: &'a GpuTest,
    gpus: &'a [Gpu],
    out: TestResults,
}

impl<'a> Judge<'a> {
    fn id(&self, gpu: Option<GpuIndex>) -> Option<&'a GpuId> {
        find(self.gpus, gpu?).map(|gpu| &gpu.id)
    }

    fn pass(&mut self, signal: Signal, gpu: Option<GpuIndex>) {
        let id = self.id(gpu);
        self.out.results.add(signal, id, Ok(Outcome::Good));
    }

    fn skip(&mut self, signal: Signal, gpu: Option<GpuIndex>, why: impl Into<String>) {
        let id = self.id(gpu);
        self.out.results.add(signal, id, Err(why.into()));
    }

    fn note_the_last_finding_as_a_failure(&mut self) {
        let last = self.out.results.findings.last();
        let failure = last.map(|finding| finding.symptom.headline());
        self.out.failures.extend(failure);
    }

    fn set_up(&mut self) {
        let failures = self.test.failures().filter(|(step, failure)| {
            *step != TestStep::Multicast && meaning(failure) == Meaning::SetUp
        });
        for why in failures.map(|(_, failure)| detail(failure)).unique() {
            let problem = Problem::new("cannot use CUDA on this node").detail(why);
            self.out
                .results
                .add(Signal::Cuda, None, problem.warn_unchecked());
            self.note_the_last_finding_as_a_failure();
        }
    }

    fn alone(&mut self, gpu: GpuIndex) {
        let faults = own_faults(self.test, gpu);
        if let Some((step, _)) = faults.last() {
            self.fault(gpu, *step, faults.len());
        }
        for &exercise in Exercise::VARIANTS {
            let step = TestStep::Alone(gpu, exercise);
            match self.test.latest(step) {
                Some(Ok(Passed::Covering(memory)))
                    if (exercise, self.test.size) == (Exercise::Memory, TestSize::Full)
                        && memory.tested < memory.total / 2 =>
                {
                    let why = "less than half of the memory could be tested";
                    self.skip(signal(step), Some(gpu), why);
                }
                // The round trip speaks for the same signal.
                Some(Ok(_)) if exercise == Exercise::Context => {}
                Some(Ok(_)) => self.pass(signal(step), Some(gpu)),
                Some(Err(failure)) if !is_a_fault(failure) => {
                    return self.skip(signal(step), Some(gpu), detail(failure));
                }
                Some(Err(_)) | None => return,
            }
        }
    }

    fn fault(&mut self, gpu: GpuIndex, step: TestStep, times: usize) {
        let failures = self.test.failures();
        let faults = failures.filter(|(it, failure)| *it == step && is_a_fault(failure));
        let Some((_, failure)) = faults.last() else {
            return;
        };
        let has_a_control = self.test.attempts.iter().any(|attempt| {
            let has_passed = attempt
                .result
                .as_ref()
                .is_ok_and(|it| *it != Passed::Unsupported);
            has_passed && is_a_control(attempt.step, step)
        });
        let problem = |caveat: &str| {
            Problem::new(format!("{} {}", summary(failure), setting(step)))
                .detail(format!("{}; {caveat}", detail(failure)))
        };
        // No probe can read it again, so only a repair or a person ends the hold.
        let drain = match meaning(failure) {
            Meaning::Hardware => Drain::event(Remedy::Reset),
            _ => Drain::event(Remedy::Reset).inferred(),
        };
        let result = match (times, has_a_control) {
            (1, _) => problem("it happened only once").warn_unchecked(),
            (_, false) => {
                problem("twice, but no other GPU passed to compare with").warn_unchecked()
            }
            (_, true) => problem("twice, in separate processes").drain(drain),
        };
        let id = self.id(Some(gpu));
        self.out.results.add(signal(step), id, result);
        if times > 1 {
            self.note_the_last_finding_as_a_failure();
        }
    }

    fn copies(&mut self) {
        if self.test.is_beside_a_job {
            return self.skip(Signal::Copies, None, "a job is using the node's other GPUs");
        }
        let faulty = faulty_routes(self.test);
        for times in [2, 1] {
            let routes = faulty.iter().filter(|(_, count)| *count == times);
            for (gpu, routes) in share_out(routes.map(|(route, _)| *route).collect()) {
                self.fault(gpu, TestStep::Copy(routes[0]), times);
            }
        }

        let gpus = self.test.gpus.iter().map(|gpu| gpu.index).collect_vec();
        let why_not = |route: Route| match self.test.latest(TestStep::Copy(route)) {
            Some(Ok(Passed::Unsupported)) => Some("no peer access".into()),
            Some(Ok(_)) => None,
            Some(Err(failure)) => (!is_a_fault(failure)).then(|| detail(failure)),
            None => Some("left out after a failure".into()),
        };
        let reasons = routes(&gpus).into_iter().filter_map(why_not).sorted();
        for (count, why) in reasons.dedup_with_count() {
            let paths = counted(count, "path");
            self.skip(Signal::Copies, None, format!("{paths}: {why}"));
        }
        let timed = self.test.speeds().flat_map(|(route, _)| route.gpus());
        for gpu in timed.unique() {
            self.pass(Signal::Copies, Some(gpu));
        }
    }

    /// It only ever warns: this sequence of calls has not been tried on a real NVSwitch.
    fn multicast(&mut self) {
        let failure = match self.test.latest(TestStep::Multicast) {
            None | Some(Ok(Passed::Unsupported)) => return,
            Some(Ok(_)) => return self.pass(Signal::Multicast, None),
            Some(Err(failure)) => failure,
        };
        // A Fabric Manager that was restarted without a reset of the GPUs gives these.
        let is_refused = failure.code().is_some_and(|code| matches!(code.0, 1 | 401));
        if meaning(failure) == Meaning::Nothing && !is_refused {
            return self.skip(Signal::Multicast, None, detail(failure));
        }
        let advice = "NCCL's NVLS may fail; look at the Fabric Manager, and reset the GPUs if it was restarted";
        let problem = Problem::new("cannot set up NVLink multicast")
            .detail(format!("{}; {advice}", detail(failure)));
        self.out
            .results
            .add(Signal::Multicast, None, problem.warn_unchecked());
    }
}
