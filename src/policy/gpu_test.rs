//! Plans the GPU test: which GPUs it may use, and what is tried next in the light of what has happened.

use std::time::Duration;

use itertools::Itertools;
use strum::VariantArray;

use super::leftovers::belongs_to_the_node;
use crate::checks::test::{faulty_routes, own_faults, routes};
use crate::model::{
    Allocation, Cgroup, CudaCode, Exercise, Gpu, GpuIndex, GpuProcess, GpuTest, Hardware, Response,
    Route, Run, State, TestRequest, TestScope, TestSize, TestStep, TestedGpu, Trial, counted,
};

/// Each failed copy costs a new process, and perhaps a whole timeout.
const MOST_FAILED_COPIES: usize = 10;
/// The fabric can refuse a bind for some seconds, and then be well.
const MULTICAST_STALL: Duration = Duration::from_secs(10);

pub fn begin(request: &TestRequest, hardware: &Hardware, state: &State) -> GpuTest {
    let is_going_on = |run: &&Run| run.ended.is_none() && run.rejection.is_none();
    let (own, others): (Vec<&Run>, Vec<&Run>) = (state.runs.iter())
        .filter(|run| is_going_on(run) && request.scope != TestScope::EmptyNode)
        .partition(|run| Some(run.job) == request.job);
    let all = &hardware.probe.gpus;
    let is_in_scope = |gpu: &&Gpu| match &request.scope {
        TestScope::Free | TestScope::EmptyNode => true,
        TestScope::Visible(names) => visible(names, all).any(|it| it.id == gpu.id),
        TestScope::Allocated => own.iter().any(|run| holds(run, gpu)),
    };
    let is_another_jobs = |gpu: &Gpu| others.iter().any(|run| holds(run, gpu));
    // Only root can read the runs, but anybody can see a job's processes.
    let is_left_over = |it: &GpuProcess| state.leftovers.iter().any(|left| left.pid == it.pid);
    let is_at_work = |gpu: &Gpu| is_another_jobs(gpu) || !strangers(gpu, request).all(is_left_over);
    let admit = |gpu: &Gpu| {
        let answers = gpu.response == Response::Complete && !gpu.is_lost();
        let name = gpu.id.index.zip(gpu.id.uuid.clone()).filter(|_| answers);
        let on_bus = hardware
            .host
            .bus
            .iter()
            .find(|it| Some(it.pci) == gpu.id.pci);
        let cpus = on_bus.and_then(|it| it.cpus.clone());
        let why_not = match name {
            _ if is_another_jobs(gpu) => "another job holds it",
            _ if strangers(gpu, request).next().is_some() => "another process is using it",
            _ if gpu.has_mig() => "it is in MIG mode",
            None => "it does not answer NVML",
            Some((index, uuid)) => return Ok(TestedGpu { index, uuid, cpus }),
        };
        Err((gpu.id.clone(), why_not.to_owned()))
    };
    let (gpus, left_out) = all.iter().filter(is_in_scope).map(admit).partition_result();
    GpuTest {
        size: request.size,
        gpus,
        left_out,
        // A job may time its own GPUs, as it may do anything else with them.
        is_beside_a_job: request.job.is_none() && all.iter().any(is_at_work),
        attempts: Vec::new(),
    }
}

/// The processes that the test could starve of memory, and that could make a good GPU seem to hang.
fn strangers<'a>(gpu: &'a Gpu, request: &'a TestRequest) -> impl Iterator<Item = &'a GpuProcess> {
    let own_job = match request.scope {
        TestScope::Visible(_) | TestScope::Allocated => request.job.map(Cgroup::Job),
        // A hook's job has not begun or has ended, so any process in its name is left over.
        TestScope::Free | TestScope::EmptyNode => None,
    };
    let is_a_stranger = move |process: &&GpuProcess| {
        let origin = process.origin.as_ref();
        !origin.is_some_and(|it| belongs_to_the_node(it) || Some(it.cgroup) == own_job)
    };
    // A repaired GPU must be tested, whatever has been started on it since.
    let listed = (gpu.processes.value()).filter(|_| request.scope != TestScope::EmptyNode);
    listed.into_iter().flatten().filter(is_a_stranger)
}

fn holds(run: &Run, gpu: &Gpu) -> bool {
    match &run.allocation {
        Allocation::Gpus(shares) => shares.iter().any(|share| share.gpu.is(&gpu.id)),
        Allocation::WholeNode | Allocation::Unmapped => true,
    }
}

/// Slurm numbers the GPUs that a job can see as NVML does. As in CUDA, a bad name ends the list.
fn visible<'a>(names: &'a [String], gpus: &'a [Gpu]) -> impl Iterator<Item = &'a Gpu> {
    let has_name = |gpu: &Gpu, name: &str| {
        let instances = gpu.board.mig_instances.iter().map(|it| &it.uuid);
        let mut uuids = gpu.id.uuid.iter().chain(instances);
        uuids.any(|uuid| uuid.0.starts_with(name))
    };
    names
        .iter()
        .map_while(move |name| match name.parse::<usize>() {
            Ok(place) => gpus.get(place),
            Err(_) => gpus
                .iter()
                .filter(|gpu| has_name(gpu, name))
                .exactly_one()
                .ok(),
        })
}

/// Trials that run side by side.
#[derive(Clone, Debug)]
pub struct Round {
    pub after: Duration,
    pub trials: Vec<Trial>,
    /// For whoever is waiting.
    pub words: String,
}

pub fn next_round(test: &GpuTest) -> Option<Round> {
    let goes_further = test.size == TestSize::Full && !test.is_beside_a_job;
    let together = || copies(test).or_else(|| multicast(test));
    alone(test).or_else(|| goes_further.then(together)?)
}

fn alone(test: &GpuTest) -> Option<Round> {
    let is_due = |gpu: &&TestedGpu| {
        let tries = test.results(TestStep::Alone(gpu.index, Exercise::Context));
        match tries.count() {
            0 => true,
            1 => !own_faults(test, gpu.index).is_empty(),
            _ => false,
        }
    };
    let trial = |gpu: &TestedGpu| {
        let exercises = Exercise::VARIANTS.iter();
        Trial {
            size: test.size,
            gpus: vec![gpu.clone()],
            steps: exercises
                .map(|it| TestStep::Alone(gpu.index, *it))
                .collect(),
        }
    };
    let trials = test.gpus.iter().filter(is_due).map(trial).collect_vec();
    let gpus = counted(trials.len(), "GPU");
    (!trials.is_empty()).then(|| Round {
        after: Duration::ZERO,
        words: match test.attempts.is_empty() {
            true => format!("testing memory and arithmetic on {gpus}"),
            false => format!("trying {gpus} again after a failure"),
        },
        trials,
    })
}

/// The GPUs that may work together. A bad one would get its partners blamed.
fn sound_gpus(test: &GpuTest) -> Vec<GpuIndex> {
    let failed_twice = faulty_routes(test)
        .into_iter()
        .filter(|(_, times)| *times > 1);
    let failed_twice = failed_twice.map(|(route, _)| route).collect_vec();
    let is_sound = |gpu: &GpuIndex| {
        let its_own = failed_twice.iter().filter(|route| route.touches(*gpu));
        let ends = its_own.flat_map(|route| [route.from, route.to]);
        let partners = ends.filter(|end| *end != Some(*gpu)).unique().collect_vec();
        // One bad pair does not say which end is at fault.
        matches!(partners[..], [] | [Some(_)])
            && test.coverage(*gpu, Exercise::Memory).is_some()
            && own_faults(test, *gpu).len() < 2
    };
    test.gpus
        .iter()
        .map(|gpu| gpu.index)
        .filter(is_sound)
        .collect()
}

fn together(test: &GpuTest, gpus: &[GpuIndex], steps: Vec<TestStep>) -> Vec<Trial> {
    let gpus = test.gpus.iter().filter(|gpu| gpus.contains(&gpu.index));
    vec![Trial {
        size: test.size,
        gpus: gpus.cloned().collect(),
        steps,
    }]
}

/// One process takes the routes in turn. After a failure, the next one starts with the route that failed.
fn copies(test: &GpuTest) -> Option<Round> {
    let failed = test
        .failures()
        .filter(|(step, _)| matches!(step, TestStep::Copy(_)));
    let (gpus, faulty) = (sound_gpus(test), faulty_routes(test));
    let is_due = |route: &Route| match test.results(TestStep::Copy(*route)).count() {
        0 => true,
        1 => faulty.contains(&(*route, 1)),
        _ => false,
    };
    let due = routes(&gpus).into_iter().filter(is_due);
    let steps = due.map(TestStep::Copy).collect_vec();
    (!steps.is_empty() && failed.count() < MOST_FAILED_COPIES).then(|| Round {
        after: Duration::ZERO,
        words: format!("timing copies on {}", counted(steps.len(), "path")),
        trials: together(test, &gpus, steps),
    })
}

fn multicast(test: &GpuTest) -> Option<Round> {
    let after = match test.results(TestStep::Multicast).collect_vec()[..] {
        [] => Duration::ZERO,
        [Err(failure)] if failure.code() == Some(CudaCode::SYSTEM_NOT_READY) => MULTICAST_STALL,
        _ => return None,
    };
    let gpus = sound_gpus(test);
    (gpus.len() > 1).then(|| Round {
        after,
        words: "setting up multicast".into(),
        trials: together(test, &gpus, vec![TestStep::Multicast]),
    })
}
