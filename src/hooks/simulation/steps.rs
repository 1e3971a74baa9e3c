//! The steps that run on the node, and which of them may and must be stopped.

use super::machine::{GPUS, Kind};
use super::referee::Promise;
use super::world::{Visit, World};
use crate::model::{Allocation, JobId, JobStep, OnFault, RunningStep, StepId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepName(pub JobId, pub StepId);

#[derive(Debug)]
pub struct Step {
    pub name: StepName,
    pub on_fault: OnFault,
    /// Its first hook has ended, and its tasks run.
    pub has_begun: bool,
    /// Its GPU has died since Slurm started it, as far as anybody could have known.
    pub is_hit: bool,
    /// Nothing excuses gpuvet from stopping it.
    pub must_be_stopped: bool,
}

impl StepName {
    /// As in [`crate::testing::job`].
    pub fn slot(self) -> usize {
        self.0.0 as usize % GPUS
    }

    fn running(self) -> RunningStep {
        let Self(job, id) = self;
        let name = format!("{job}.{id}");
        RunningStep { id, name }
    }
}

impl World {
    pub fn add_step(&mut self, name: StepName) {
        let on_fault = match self.one_in(4) {
            true => OnFault::Warn,
            false => OnFault::Stop,
        };
        self.steps.push(Step {
            name,
            on_fault,
            has_begun: false,
            // Only a probe shows this fault, so it can be news although it is older than the step.
            is_hit: self.machine.has(Kind::LostGpu, name.slot()),
            must_be_stopped: false,
        });
    }

    pub fn as_the_plugin_sees(&self, name: StepName) -> JobStep {
        let step = self.steps.iter().find(|step| step.name == name);
        JobStep {
            job: name.0,
            id: Some(name.1),
            is_batch: false,
            spans_nodes: false,
            mode: None,
            on_fault: step.map(|step| step.on_fault),
            gpus: vec![name.slot() as u32],
            is_last: true,
            has_failed: step.is_some_and(|step| step.is_hit),
        }
    }

    pub fn running_steps(&self, job: &str) -> Vec<RunningStep> {
        let names = self.steps.iter().map(|step| step.name);
        let of_the_job = names.filter(|name| name.0.to_string() == job);
        of_the_job.map(StepName::running).collect()
    }

    /// `is_the_first` says that nothing was wrong with the GPU before.
    pub fn hit_steps(&mut self, kind: Kind, slot: usize, is_the_first: bool) {
        let is_logged = matches!(kind, Kind::Xid79 | Kind::Xid119);
        let is_enforced = self.referee.paused_until < self.now;
        // A job that began before any probe had seen the GPUs cannot be matched to one.
        let runs = self.disk.state().runs;
        let is_unmapped = |job| {
            let mut runs = runs.iter();
            runs.any(|run| run.job == job && run.allocation == Allocation::Unmapped)
        };
        for step in self
            .steps
            .iter_mut()
            .filter(|step| step.name.slot() == slot)
        {
            step.is_hit |= is_logged || kind == Kind::LostGpu;
            let has_asked = step.has_begun && step.on_fault == OnFault::Stop;
            let is_certain = is_logged && is_the_first && !is_unmapped(step.name.0);
            step.must_be_stopped |= has_asked && is_certain && is_enforced;
            self.calms_down_soon |= step.must_be_stopped;
        }
    }

    pub fn excuse_steps(&mut self) {
        for step in &mut self.steps {
            step.must_be_stopped = false;
        }
    }

    pub fn cancel(&mut self, name: &str) {
        let is_meant = |step: &mut Step| step.name.running().name == name;
        let cancelled: Vec<Step> = self.steps.extract_if(.., is_meant).collect();
        for step in cancelled {
            self.visit(Visit::StepStopped);
            if !step.is_hit || step.on_fault != OnFault::Stop {
                let promise = Promise::NoHealthyStepIsStopped;
                self.referee.fail(promise, format!("{step:?}"));
            }
        }
    }

    pub fn all_hung_steps_are_stopped(&mut self) {
        if let Some(step) = self.steps.iter().find(|step| step.must_be_stopped) {
            let promise = Promise::AHungStepIsStopped;
            self.referee.fail(promise, format!("{step:?}"));
        }
    }
}
