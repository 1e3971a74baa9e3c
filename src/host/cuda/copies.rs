//! The full test's work between GPUs: timed and verified copies, and the set-up of multicast.

use itertools::Itertools;

use super::driver::{self, Answer, Attribute, Driver, Region, Transfer, WORD};
use super::pattern::Polarity::Plain;
use super::session::Session;
use crate::model::{GigabytesPerSecond, GpuIndex, Passed, Route, StepResult, TestFailure};

const MOST_BYTES: usize = 256 << 20;
/// A GPU that is short of memory gives no more than this part of what it has free.
const PARTS_OF_FREE_MEMORY: usize = 32;
const WARM_UP_COPIES: usize = 4;
const COPIES_PER_ROUND: usize = 16;
const ROUNDS: usize = 3;

pub fn time(session: &mut Session, route: Route) -> StepResult {
    match (route.from, route.to) {
        (Some(from), Some(to)) => between_gpus(session, from, to),
        (None, Some(gpu)) => from_host(session, gpu),
        (Some(gpu), None) => to_host(session, gpu),
        (None, None) => Ok(Passed::Unsupported),
    }
}

/// How much of this GPU's memory a copy may use. It leaves the GPU's context current.
fn words_to_spare(session: &mut Session, gpu: GpuIndex) -> Answer<usize> {
    session.enter(gpu)?;
    let (free, _) = session.driver.memory()?;
    Ok(MOST_BYTES.min(free / PARTS_OF_FREE_MEMORY).div_ceil(WORD))
}

fn source(session: &mut Session, words: usize) -> Answer<Region> {
    let region = session.driver.allocate(words)?;
    session.pattern()?.write(region, Plain)?;
    Ok(region)
}

/// Blank, or what the last route left there would pass for a good copy.
fn target(driver: Driver, words: usize) -> Answer<Region> {
    let region = driver.allocate(words)?;
    driver.blank(region)?;
    Ok(region)
}

fn from_host(session: &mut Session, gpu: GpuIndex) -> StepResult {
    move_near(session, gpu);
    let (driver, words) = (session.driver, words_to_spare(session, gpu)?);
    let (from, to) = (driver.allocate_pinned(words)?, target(driver, words)?);
    session.pattern()?.write_on_host(from.0, Plain);
    let speed = speed(driver, Transfer::ToGpu(&from, to), words)?;
    session.pattern()?.verify(to, Plain)?;
    driver.free(to)?;
    driver.free_pinned(from)?;
    Ok(Passed::At(speed))
}

fn to_host(session: &mut Session, gpu: GpuIndex) -> StepResult {
    move_near(session, gpu);
    let (driver, words) = (session.driver, words_to_spare(session, gpu)?);
    let (from, mut to) = (source(session, words)?, driver.allocate_pinned(words)?);
    let speed = speed(driver, Transfer::ToHost(from, &mut to), words)?;
    session.pattern()?.verify_on_host(to.0, Plain)?;
    driver.free(from)?;
    driver.free_pinned(to)?;
    Ok(Passed::At(speed))
}

fn between_gpus(session: &mut Session, sender: GpuIndex, receiver: GpuIndex) -> StepResult {
    let driver = session.driver;
    // Without peer access a copy still succeeds, through the host, and would pass for a slow link.
    if !driver.can_reach(session.device(sender), session.device(receiver))? {
        return Ok(Passed::Unsupported);
    }
    let words = words_to_spare(session, sender)?.min(words_to_spare(session, receiver)?);
    let there = session.enter(receiver)?;
    let to = (target(driver, words)?, there);
    let here = session.enter(sender)?;
    let from = (source(session, words)?, here);

    driver.enable_peer_access(there)?;
    let speed = speed(driver, Transfer::Between { from, to }, words)?;
    driver.free(from.0)?;
    session.enter(receiver)?;
    session.pattern()?.verify(to.0, Plain)?;
    driver.free(to.0)?;
    Ok(Passed::At(speed))
}

/// The median of the rounds.
fn speed(driver: Driver, mut transfer: Transfer, words: usize) -> Answer<GigabytesPerSecond> {
    driver.time(&mut transfer, WARM_UP_COPIES)?;
    let rounds = (0..ROUNDS).map(|_| driver.time(&mut transfer, COPIES_PER_ROUND));
    let mut seconds: Vec<f64> = rounds.try_collect()?;
    seconds.sort_by(f64::total_cmp);
    let speed = (COPIES_PER_ROUND * words * WORD) as f64 / seconds[ROUNDS / 2] / 1e9;
    match speed.is_finite() {
        true => Ok(speed),
        false => Err(TestFailure::CouldNotRun("the copies took no time".into())),
    }
}

/// Pinned memory on another socket would be timed in place of the GPU's link.
fn move_near(session: &Session, gpu: GpuIndex) {
    let tested = session.trial.gpus.iter().find(|it| it.index == gpu);
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    if let Some(cpus) = tested.and_then(|tested| tested.cpus.as_ref()) {
        driver::move_to_cpus(cpus.split(',').filter_map(range).flatten());
    }
}

pub fn set_up_multicast(session: &mut Session) -> StepResult {
    let mut devices = Vec::new();
    for gpu in session.trial.gpus.iter().map(|gpu| gpu.index) {
        // A driver from before multicast does not know the attribute.
        if session.attribute(gpu, Attribute::Multicast).unwrap_or(0) == 0 {
            return Ok(Passed::Unsupported);
        }
        session.enter(gpu)?;
        devices.push(session.device(gpu));
    }
    session.driver.bind_multicast(&devices)?;
    Ok(Passed::Plainly)
}
