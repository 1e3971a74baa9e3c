//! The test that does real work on the GPUs: what is asked of each child process, and what came of it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{GpuId, GpuUuid, JobId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TestSize {
    Quick,
    /// Adds most of the memory, timed copies and multicast.
    Full,
}

/// Who wants the test, which decides its size and the GPUs that it may use.
#[derive(Clone, Debug, PartialEq)]
pub struct TestRequest {
    pub size: TestSize,
    /// The job whose GPUs are no other job's.
    pub job: Option<JobId>,
    pub scope: TestScope,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TestScope {
    /// Every GPU that no other job holds.
    Free,
    /// Of those, the ones in this `CUDA_VISIBLE_DEVICES`.
    Visible(Vec<String>),
    /// Of those, the ones that the job's prolog recorded.
    Allocated,
    /// Every GPU, since Slurm has just said that the node has no job.
    EmptyNode,
}

/// NVML's index.
pub type GpuIndex = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestedGpu {
    pub index: GpuIndex,
    pub uuid: GpuUuid,
    /// Its nearest CPUs, such as `0-47,96-143`.
    pub cpus: Option<String>,
}

/// The work of one child process. It takes the steps in order, and ends at the first that fails,
/// because after most errors CUDA is of no more use to that process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub size: TestSize,
    pub gpus: Vec<TestedGpu>,
    pub steps: Vec<TestStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TestStep {
    Alone(GpuIndex, Exercise),
    Copy(Route),
    Multicast,
}

/// What one GPU does by itself, in order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::VariantArray)]
pub enum Exercise {
    Context,
    RoundTrip,
    Memory,
    Compute,
}

/// One direction between two GPUs, or between a GPU and the host, which is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    pub from: Option<GpuIndex>,
    pub to: Option<GpuIndex>,
}

impl Route {
    pub fn gpus(self) -> impl Iterator<Item = GpuIndex> {
        self.from.into_iter().chain(self.to)
    }

    pub fn touches(self, gpu: GpuIndex) -> bool {
        self.gpus().any(|end| end == gpu)
    }

    pub fn is_between_gpus(self) -> bool {
        self.from.is_some() && self.to.is_some()
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = |end: Option<GpuIndex>| end.map_or("the host".into(), |gpu| format!("GPU{gpu}"));
        write!(f, "from {} to {}", name(self.from), name(self.to))
    }
}

/// In units of 10^9 bytes.
pub type GigabytesPerSecond = f64;

/// What a step that passed has to say.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Passed {
    Plainly,
    /// Bytes of memory, or multiprocessors.
    Covering(Coverage),
    At(GigabytesPerSecond),
    /// These GPUs have no peer access, or no multicast.
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub tested: u64,
    pub total: u64,
}

/// A return code of the CUDA driver, kept as a number because new drivers add to the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CudaCode(pub u32);

impl CudaCode {
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const PEER_ALREADY_ENABLED: Self = Self(704);
    pub const SYSTEM_NOT_READY: Self = Self(802);
    pub const UNKNOWN: Self = Self(999);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TestFailure {
    Cuda {
        call: String,
        code: CudaCode,
    },
    /// With where, and how.
    WrongData(String),
    Hung(Duration),
    /// CUDA would not start, and `/dev/nvidia-uvm` is missing.
    NoUvmDevice,
    NoLibrary(String),
    /// It says nothing about the GPU.
    CouldNotRun(String),
}

impl TestFailure {
    pub fn code(&self) -> Option<CudaCode> {
        match self {
            Self::Cuda { code, .. } => Some(*code),
            _ => None,
        }
    }
}

pub type StepResult = Result<Passed, TestFailure>;

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub step: TestStep,
    pub result: StepResult,
}

/// One whole test, as far as it has got.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuTest {
    pub size: TestSize,
    pub gpus: Vec<TestedGpu>,
    /// With the reason for each.
    pub left_out: Vec<(GpuId, String)>,
    /// Timed copies would take bandwidth from a job, and be slowed by it.
    pub is_beside_a_job: bool,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
}

impl GpuTest {
    pub fn results(&self, step: TestStep) -> impl Iterator<Item = &StepResult> {
        let attempts = self.attempts.iter().filter(move |it| it.step == step);
        attempts.map(|attempt| &attempt.result)
    }

    pub fn latest(&self, step: TestStep) -> Option<&StepResult> {
        self.results(step).last()
    }

    pub fn failures(&self) -> impl Iterator<Item = (TestStep, &TestFailure)> {
        let attempts = self.attempts.iter();
        attempts.filter_map(|attempt| Some((attempt.step, attempt.result.as_ref().err()?)))
    }

    /// Each route that was timed.
    pub fn speeds(&self) -> impl Iterator<Item = (Route, GigabytesPerSecond)> {
        self.attempts.iter().filter_map(|attempt| match *attempt {
            Attempt {
                step: TestStep::Copy(route),
                result: Ok(Passed::At(speed)),
            } => Some((route, speed)),
            _ => None,
        })
    }

    /// Whether the GPU was put to work, or failed at it. One that is busy was not.
    pub fn has_reached(&self, gpu: GpuIndex) -> bool {
        let tries = self.results(TestStep::Alone(gpu, Exercise::Context));
        tries.count() > 1
            || self
                .latest(TestStep::Alone(gpu, Exercise::RoundTrip))
                .is_some_and(Result::is_ok)
    }

    pub fn coverage(&self, gpu: GpuIndex, exercise: Exercise) -> Option<Coverage> {
        match self.latest(TestStep::Alone(gpu, exercise))? {
            Ok(Passed::Covering(coverage)) => Some(*coverage),
            _ => None,
        }
    }
}
