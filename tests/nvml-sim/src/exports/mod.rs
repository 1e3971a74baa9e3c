//! NVML's C interface. Pointers arrive as optional references, so a null one is an error.

mod numbers;
mod processes;
mod session;
mod structs;
mod text;

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread;

use crate::code::{self, Code, Result};
use crate::{Call, Effect, Gpu, MigInstance, Scenario};

/// What the latest init read.
static SCENARIO: RwLock<Option<Arc<Scenario>>> = RwLock::new(None);

type Out<'a, T> = Option<&'a mut T>;

fn required<T>(out: Out<'_, T>) -> Result<&mut T> {
    out.ok_or(code::INVALID_ARGUMENT)
}

fn status(body: impl FnOnce() -> Result) -> Code {
    body().err().unwrap_or(code::SUCCESS)
}

/// An `nvmlDevice_t`: one more than the GPU's index, and above that the same for a MIG instance.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Handle(usize);

impl Handle {
    const MIG_SHIFT: u32 = 16;

    fn of_gpu(index: u32) -> Self {
        Self(index as usize + 1)
    }

    fn with_instance(self, index: u32) -> Self {
        Self(self.0 | (index as usize + 1) << Self::MIG_SHIFT)
    }

    fn gpu(self) -> Option<usize> {
        (self.0 % (1 << Self::MIG_SHIFT)).checked_sub(1)
    }

    fn instance(self) -> Option<usize> {
        (self.0 >> Self::MIG_SHIFT).checked_sub(1)
    }
}

/// One trip into the simulated driver that neither failed nor hung.
struct Visit {
    scenario: Arc<Scenario>,
    handle: Handle,
    /// An injected value, to report in place of the true ones.
    raw: Option<u64>,
}

impl Visit {
    fn to_node(call: Call) -> Result<Self> {
        Self::to_gpu(call, Handle(0), 0)
    }

    fn to_gpu(call: Call, handle: Handle, scope: u32) -> Result<Self> {
        let current = SCENARIO
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let scenario = current.ok_or(code::UNINITIALIZED)?;
        if let Some(path) = &scenario.call_log {
            let log = File::options().append(true).create(true).open(path);
            log.and_then(|mut log| log.write_all(format!("{}\n", call.symbol()).as_bytes()))
                .map_err(|_| code::UNKNOWN)?;
        }
        static TURN: Mutex<()> = Mutex::new(());
        let turn = scenario.serves_one_at_a_time.then(|| TURN.lock());
        thread::sleep(scenario.latency);
        drop(turn);
        let raw = injected(&scenario, call, handle, scope)?;
        Ok(Self {
            scenario,
            handle,
            raw,
        })
    }

    fn gpu(&self) -> Result<&Gpu> {
        self.gpu_at(self.handle)
    }

    fn gpu_at(&self, handle: Handle) -> Result<&Gpu> {
        let gpu = handle.gpu().and_then(|index| self.scenario.gpus.get(index));
        gpu.ok_or(code::INVALID_ARGUMENT)
    }

    fn instance(&self) -> Option<&MigInstance> {
        self.gpu().ok()?.mig_instances.get(self.handle.instance()?)
    }

    /// What `read` finds, or else the injected value as `forge` shapes it.
    fn report<T>(
        &self,
        read: impl FnOnce(&Gpu) -> Result<T>,
        forge: impl FnOnce(u64) -> T,
    ) -> Result<T> {
        self.raw
            .map_or_else(|| read(self.gpu()?), |raw| Ok(forge(raw)))
    }
}

/// Carries out the fault that applies to a call, if any.
fn injected(scenario: &Scenario, call: Call, handle: Handle, scope: u32) -> Result<Option<u64>> {
    let fault = scenario
        .faults
        .iter()
        .rfind(|fault| fault.hits(call, handle.gpu(), scope));
    match fault.map(|fault| fault.effect) {
        None => Ok(None),
        Some(Effect::Value(raw)) => Ok(Some(raw)),
        Some(Effect::Error(code)) => Err(code),
        Some(Effect::Hang) => loop {
            thread::park();
        },
    }
}

fn number(call: Call, handle: Handle, scope: u32) -> Result<u64> {
    Visit::to_gpu(call, handle, scope)?.report(|gpu| gpu.number(call, scope), |raw| raw)
}
