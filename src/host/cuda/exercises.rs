//! What one GPU does by itself: a context, a round trip, a pattern in its memory, and arithmetic.

use std::ffi::{CStr, CString};

use itertools::Itertools;

use super::driver::Argument::{Memory, Number};
use super::driver::{Answer, Argument, Attribute, Driver, Module, Region, WORD};
use super::pattern::{self, Polarity};
use super::session::Session;
use crate::model::{
    Coverage, CudaCode, Exercise, GpuIndex, Passed, StepResult, TestFailure, TestSize,
};

const PTX: &str = include_str!("../../../kernels/kernels.ptx");
const ROUND_TRIP_BYTES: usize = 1 << 20;
/// Larger than any GPU's cache.
const QUICK_BYTES: usize = 256 << 20;
/// The driver needs some of the rest to launch a kernel.
const PERCENT_OF_FREE_MEMORY: usize = 95;
const THREADS: usize = 256;
/// Enough to fill each one, so that the blocks spread over them all.
const BLOCKS_PER_MULTIPROCESSOR: usize = 8;
const ROUNDS: u64 = 256;

pub fn run(session: &mut Session, gpu: GpuIndex, exercise: Exercise) -> StepResult {
    session.enter(gpu)?;
    match exercise {
        Exercise::Context => session.driver.synchronize().map(|()| Passed::Plainly),
        Exercise::RoundTrip => round_trip(session),
        Exercise::Memory => memory(session, gpu),
        Exercise::Compute => Kernels::load(session, gpu)?.compute(),
    }
}

fn round_trip(session: &mut Session) -> StepResult {
    let driver = session.driver;
    let region = driver.allocate(ROUND_TRIP_BYTES / WORD)?;
    by_copies(session, region)?;
    driver.free(region)?;
    Ok(Passed::Plainly)
}

fn by_copies(session: &mut Session, region: Region) -> Answer {
    let pattern = session.pattern()?;
    Polarity::BOTH.into_iter().try_for_each(|polarity| {
        pattern.write(region, polarity)?;
        pattern.verify(region, polarity)
    })
}

fn memory(session: &mut Session, gpu: GpuIndex) -> StepResult {
    let driver = session.driver;
    // If no kernel loads, the next exercise says why.
    let kernels = Kernels::load(session, gpu).ok();
    let shares_the_hosts_memory = session.attribute(gpu, Attribute::Integrated)? != 0;
    let most = match (session.trial.size, &kernels) {
        _ if shares_the_hosts_memory => QUICK_BYTES,
        (TestSize::Quick, _) => QUICK_BYTES,
        (TestSize::Full, Some(_)) => usize::MAX,
        // More than this over a slow PCIe link could pass for a hang.
        (TestSize::Full, None) => pattern::MOST_BYTES,
    };
    let (free, total) = driver.memory()?;
    let region = allocate_up_to(driver, most.min(free / 100 * PERCENT_OF_FREE_MEMORY))?;
    match &kernels {
        Some(kernels) => kernels.test_memory(region)?,
        None => by_copies(session, region)?,
    }
    driver.free(region)?;
    kernels.map(Kernels::unload).transpose()?;
    Ok(Passed::Covering(Coverage {
        tested: region.bytes() as u64,
        total: total as u64,
    }))
}

/// Free memory need not be in one piece, so this asks for 1 % less until it fits.
fn allocate_up_to(driver: Driver, bytes: usize) -> Answer<Region> {
    let attempt = |percent: usize| driver.allocate((bytes / WORD * percent / 100).max(1));
    let is_too_much = |answer: &Answer<Region>| {
        let code = answer.as_ref().err().and_then(TestFailure::code);
        code == Some(CudaCode::OUT_OF_MEMORY)
    };
    let mut answers = (2..=100).rev().map(attempt);
    let answer = answers.find(|answer| !is_too_much(answer));
    answer.unwrap_or_else(|| attempt(1))
}

/// kernels.c, loaded on one GPU.
struct Kernels {
    driver: Driver,
    module: Module,
    multiprocessors: usize,
    /// A word for each thread to answer in.
    answers: Region,
}

impl Kernels {
    fn load(session: &Session, gpu: GpuIndex) -> Answer<Self> {
        let driver = session.driver;
        let multiprocessors = session.attribute(gpu, Attribute::Multiprocessors)? as usize;
        Ok(Self {
            driver,
            module: driver.load_module(&CString::new(PTX).expect("PTX is text"))?,
            multiprocessors,
            answers: driver.allocate(multiprocessors * BLOCKS_PER_MULTIPROCESSOR * THREADS)?,
        })
    }

    fn unload(self) -> Answer {
        self.driver.free(self.answers)
    }

    fn blocks(&self) -> usize {
        self.multiprocessors * BLOCKS_PER_MULTIPROCESSOR
    }

    fn launch(&self, kernel: &CStr, arguments: &[Argument]) -> Answer {
        let grid = (self.blocks(), THREADS);
        self.driver.launch(self.module, kernel, grid, arguments)
    }

    /// The answers are blanked first, so that a thread that never ran cannot pass.
    fn ask(&self, kernel: &CStr, arguments: &[Argument]) -> Answer<Vec<u64>> {
        self.driver.blank(self.answers)?;
        self.launch(kernel, arguments)?;
        self.fetch(self.answers)
    }

    fn fetch(&self, region: Region) -> Answer<Vec<u64>> {
        let mut words = vec![0; region.words];
        self.driver.read(region, &mut words)?;
        Ok(words)
    }

    fn test_memory(&self, region: Region) -> Answer {
        let count = region.words as u64;
        for mask in Polarity::BOTH.map(Polarity::mask) {
            let arguments = [
                Memory(region),
                Number(count),
                Number(mask),
                Memory(self.answers),
            ];
            self.launch(c"fill", &arguments[..3])?;
            let answers = self.ask(c"verify", &arguments)?;
            if let Some(index) = answers.into_iter().filter(|index| *index != count).min() {
                return Err(TestFailure::WrongData(match index < count {
                    true => format!("the word at byte {} of the buffer", index * WORD as u64),
                    false => "a thread gave no sound answer".into(),
                }));
            }
        }
        Ok(())
    }

    /// Blocks go wherever the GPU likes, so how many multiprocessors ran one is reported, not demanded.
    fn compute(&self) -> StepResult {
        let places = self.driver.allocate(self.blocks())?;
        let arguments = [Memory(self.answers), Memory(places), Number(ROUNDS)];
        let answers = self.ask(c"compute", &arguments)?;
        let places = self.fetch(places)?;

        let expected = (0..THREADS as u64).map(answer).collect_vec();
        let blocks = answers.chunks(THREADS).zip(&places);
        let wrong = blocks.filter(|(answers, _)| **answers != expected);
        match &wrong.map(|(_, place)| place).unique().collect_vec()[..] {
            [] => Ok(Passed::Covering(Coverage {
                tested: places.iter().unique().count() as u64,
                total: self.multiprocessors as u64,
            })),
            [place] => Err(TestFailure::WrongData(format!("on SM {place}"))),
            places => Err(TestFailure::WrongData(format!("on {} SMs", places.len()))),
        }
    }
}

/// What the kernel `compute` must give for this thread of any block, worked out in integers alone.
fn answer(thread: u64) -> u64 {
    (0..ROUNDS).fold(thread, |value, _| {
        let value = value
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        let (high, middle) = (value >> 40, value >> 16 & 0xFF_FFFF);
        let narrow = (high >> 13) * (middle >> 13) + (high & 0x7FF);
        value ^ (high * middle + narrow)
    })
}
