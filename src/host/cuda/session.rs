//! One process's use of CUDA: its GPUs by NVML's index, and what it has set up on each.

use std::collections::BTreeMap;
use std::path::Path;

use super::driver::{Answer, Attribute, Context, Device, Driver};
use super::pattern::Pattern;
use crate::model::{CudaCode, GpuIndex, TestFailure, TestedGpu, Trial};

const PROHIBITED: i32 = 2;

pub struct Session<'a> {
    pub driver: Driver,
    pub trial: &'a Trial,
    devices: BTreeMap<GpuIndex, Device>,
    contexts: BTreeMap<GpuIndex, Context>,
    pattern: Option<Pattern>,
}

impl<'a> Session<'a> {
    pub fn start(driver: Driver, trial: &'a Trial, uvm_device: &Path) -> Answer<Self> {
        driver.init().map_err(|failure| match failure.code() {
            Some(CudaCode::UNKNOWN) if !uvm_device.exists() => TestFailure::NoUvmDevice,
            _ => failure,
        })?;
        // CUDA's order need not be NVML's, and it drops a name that it does not know without a word.
        let listed = driver.devices()?;
        let find = |gpu: &TestedGpu| {
            let mut same = listed.iter().filter(|(uuid, _)| *uuid == gpu.uuid);
            let unlisted = || format!("CUDA does not list GPU{}", gpu.index);
            let found = same.next().map(|(_, device)| (gpu.index, *device));
            found.ok_or_else(|| TestFailure::CouldNotRun(unlisted()))
        };
        Ok(Self {
            driver,
            trial,
            devices: trial.gpus.iter().map(find).collect::<Answer<_>>()?,
            contexts: BTreeMap::new(),
            pattern: None,
        })
    }

    pub fn device(&self, gpu: GpuIndex) -> Device {
        self.devices[&gpu]
    }

    pub fn attribute(&self, gpu: GpuIndex, id: Attribute) -> Answer<i32> {
        self.driver.attribute(self.device(gpu), id)
    }

    /// Makes the GPU's context current, and makes it first if need be.
    pub fn enter(&mut self, gpu: GpuIndex) -> Answer<Context> {
        if !self.contexts.contains_key(&gpu) {
            // The error that this mode gives would look like a fault.
            if self.attribute(gpu, Attribute::ComputeMode)? == PROHIBITED {
                let why = "the compute mode is prohibited";
                return Err(TestFailure::CouldNotRun(why.into()));
            }
            let context = self.driver.retain_context(self.device(gpu))?;
            self.contexts.insert(gpu, context);
        }
        let context = self.contexts[&gpu];
        self.driver.make_current(context)?;
        Ok(context)
    }

    /// It needs a current context.
    pub fn pattern(&mut self) -> Answer<&mut Pattern> {
        let pattern = match self.pattern.take() {
            Some(pattern) => pattern,
            None => Pattern::new(self.driver)?,
        };
        Ok(self.pattern.insert(pattern))
    }
}
