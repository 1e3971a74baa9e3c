//! What one process has of the simulated GPUs. A GPU's number here is its place in the scenario.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{env, process, thread};

use crate::{Effect, INITS_FILE, SCENARIO_FILE, Scenario, Stage, StuckBit};

/// The error is CUDA's code.
pub type Status<T = ()> = Result<T, u32>;

pub const INVALID_VALUE: u32 = 1;
pub const OUT_OF_MEMORY: u32 = 2;
pub const NO_DEVICE: u32 = 100;
pub const INVALID_DEVICE: u32 = 101;
pub const INVALID_CONTEXT: u32 = 201;
pub const INVALID_HANDLE: u32 = 400;

/// A device address has its GPU above this many bits, and cannot be dereferenced.
const OFFSET_BITS: u32 = 40;
const ALIGNMENT: usize = 512;
/// Without peer access a copy still succeeds, through the host.
const STAGED_GB_PER_S: f64 = 37.0;

thread_local! {
    pub static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

#[derive(Default)]
pub struct Device {
    pub has_context: bool,
    pub peers: BTreeSet<usize>,
    pub memory: Vec<u64>,
    /// Each allocation's length, by its offset.
    pub blocks: BTreeMap<usize, usize>,
    /// When the work queued so far will be done, and when it was last waited for.
    pub queued_ms: f64,
    pub done_ms: f64,
    pending: Option<Effect>,
}

pub struct Machine {
    dir: PathBuf,
    pub scenario: Scenario,
    /// The GPU behind each of CUDA's ordinals.
    pub listed: Vec<usize>,
    pub devices: Vec<Device>,
    sticky: Option<u32>,
    pub pinned: BTreeMap<usize, Vec<u64>>,
    /// The GPU of each, and the time that it has recorded.
    pub events: Vec<(usize, Option<f64>)>,
    /// How many GPUs the multicast object wants, and those that it has.
    pub team: (u32, BTreeSet<usize>),
}

pub fn require(condition: bool, code: u32) -> Status {
    condition.then_some(()).ok_or(code)
}

pub fn suffer(effect: Option<Effect>) -> Status {
    match effect {
        None => Ok(()),
        Some(Effect::Error(code)) => Err(code),
        Some(Effect::Crash) => process::abort(),
        Some(Effect::Hang) => loop {
            thread::park();
        },
    }
}

/// The first name that is no GPU's ends the list.
fn visible(scenario: &Scenario) -> Vec<usize> {
    let all: Vec<usize> = (0..scenario.gpus.len()).rev().collect();
    let Ok(names) = env::var("CUDA_VISIBLE_DEVICES") else {
        return all;
    };
    let find = |name: &str| match name.parse::<usize>() {
        Ok(ordinal) => all.get(ordinal).copied(),
        Err(_) => scenario.gpus.iter().position(|gpu| gpu.uuid == name),
    };
    names.split(',').map_while(find).collect()
}

impl Machine {
    pub fn start(dir: &Path) -> Status<Self> {
        let text = fs::read(dir.join(SCENARIO_FILE)).map_err(|_| NO_DEVICE)?;
        let scenario: Scenario = serde_json::from_slice(&text).expect("the scenario is sound");
        let machine = Self {
            dir: dir.to_owned(),
            listed: visible(&scenario),
            devices: scenario.gpus.iter().map(|_| Device::default()).collect(),
            scenario,
            sticky: None,
            pinned: BTreeMap::new(),
            events: Vec::new(),
            team: Default::default(),
        };
        if let Ok(mut inits) = File::options().append(true).open(dir.join(INITS_FILE)) {
            let gpus: Vec<String> = machine.listed.iter().map(usize::to_string).collect();
            let _ = inits.write_all((gpus.join(" ") + "\n").as_bytes());
        }
        require(!machine.listed.is_empty(), NO_DEVICE)?;
        for gpu in &machine.listed {
            suffer(machine.fault(Stage::Init, *gpu))?;
        }
        Ok(machine)
    }

    pub fn fault(&self, stage: Stage, gpu: usize) -> Option<Effect> {
        let mut faults = self.scenario.faults.iter().enumerate();
        let (_, fault) = faults.find(|(place, fault)| {
            let is_the_first =
                || File::create_new(self.dir.join(format!("cuda-fired-{place}"))).is_ok();
            fault.stage == stage
                && fault.gpu.is_none_or(|only| only == gpu)
                && (!fault.is_once || is_the_first())
        })?;
        Some(fault.effect)
    }

    pub fn fail_later(&mut self, stage: Stage, gpu: usize) {
        let effect = self.fault(stage, gpu);
        self.devices[gpu].pending = self.devices[gpu].pending.or(effect);
    }

    pub fn gpu(&self, ordinal: i32) -> Status<usize> {
        self.listed
            .get(ordinal as usize)
            .copied()
            .ok_or(INVALID_DEVICE)
    }

    /// The handle of a context, and of any of its streams, is its GPU's number plus one.
    pub fn owner(&self, handle: usize) -> Status<usize> {
        self.sticky.map_or(Ok(()), Err)?;
        let gpu = handle.wrapping_sub(1);
        require(
            self.devices.get(gpu).is_some_and(|it| it.has_context),
            INVALID_CONTEXT,
        )?;
        Ok(gpu)
    }

    pub fn current(&self) -> Status<usize> {
        self.owner(CURRENT.get().ok_or(INVALID_CONTEXT)? + 1)
    }

    pub fn wait(&mut self, gpu: usize) -> Status {
        let device = &mut self.devices[gpu];
        device.done_ms = device.queued_ms;
        suffer(device.pending).inspect_err(|code| self.sticky = Some(*code))
    }

    pub fn free_bytes(&self, gpu: usize) -> usize {
        let (spec, blocks) = (&self.scenario.gpus[gpu], &self.devices[gpu].blocks);
        spec.memory_bytes - spec.used_bytes - blocks.values().sum::<usize>()
    }

    /// First fit.
    pub fn allocate(&mut self, gpu: usize, bytes: usize) -> Status<u64> {
        require(bytes > 0, INVALID_VALUE)?;
        suffer(self.fault(Stage::Allocate, gpu))?;
        let (spec, device) = (&self.scenario.gpus[gpu], &mut self.devices[gpu]);
        let mut start = 0;
        for (offset, length) in &device.blocks {
            if start + bytes <= *offset {
                break;
            }
            start = (offset + length).next_multiple_of(ALIGNMENT);
        }
        let fits = start + bytes <= spec.memory_bytes - spec.used_bytes;
        require(fits && bytes <= spec.largest_block, OUT_OF_MEMORY)?;
        if device.memory.is_empty() {
            device.memory = vec![0; spec.memory_bytes / 8];
        }
        device.blocks.insert(start, bytes);
        Ok(((gpu as u64 + 1) << OFFSET_BITS) + start as u64)
    }

    pub fn free(&mut self, address: u64) -> Status {
        let (gpu, words) = self.locate(address, 0)?;
        let block = self.devices[gpu].blocks.remove(&(words.start * 8));
        require(block.is_some(), INVALID_VALUE)
    }

    /// The GPU and the words of its memory, which must lie within one allocation.
    pub fn locate(&self, address: u64, bytes: usize) -> Status<(usize, Range<usize>)> {
        let gpu = ((address >> OFFSET_BITS) as usize).wrapping_sub(1);
        let start = address as usize % (1 << OFFSET_BITS);
        let device = self.devices.get(gpu).ok_or(INVALID_VALUE)?;
        let block = device.blocks.range(..=start).next_back();
        let is_inside = block.is_some_and(|(offset, length)| start + bytes <= offset + length);
        require(
            is_inside && (start | bytes).is_multiple_of(8),
            INVALID_VALUE,
        )?;
        Ok((gpu, start / 8..(start + bytes) / 8))
    }

    /// After anything has written to the GPU's memory.
    pub fn settle(&mut self, gpu: usize) {
        if let Some(StuckBit { byte, value }) = self.scenario.gpus[gpu].stuck_bit {
            let (word, shift) = (&mut self.devices[gpu].memory[byte / 8], byte % 8 * 8);
            *word = *word & !(1 << shift) | u64::from(value) << shift;
        }
    }

    fn spend(&mut self, gpu: usize, words: usize, gb_per_s: f64) {
        self.devices[gpu].queued_ms += (words * 8) as f64 / gb_per_s / 1e6;
    }

    /// The data moves at once. The time and the errors wait on `queue`, the GPU whose stream it is.
    pub fn copy_in(&mut self, to: u64, from: &[u64], queue: usize) -> Status {
        let (gpu, words) = self.locate(to, size_of_val(from))?;
        self.devices[gpu].memory[words].copy_from_slice(from);
        self.settle(gpu);
        self.spend(queue, from.len(), self.scenario.gpus[gpu].host_gb_per_s);
        self.fail_later(Stage::HostCopy, gpu);
        Ok(())
    }

    pub fn copy_out(&mut self, to: &mut [u64], from: u64, queue: usize) -> Status {
        let (gpu, words) = self.locate(from, size_of_val(to))?;
        to.copy_from_slice(&self.devices[gpu].memory[words]);
        self.spend(queue, to.len(), self.scenario.gpus[gpu].host_gb_per_s);
        self.fail_later(Stage::HostCopy, gpu);
        Ok(())
    }

    pub fn copy_across(&mut self, to: u64, from: u64, bytes: usize, queue: usize) -> Status {
        let ((receiver, target), (sender, source)) =
            (self.locate(to, bytes)?, self.locate(from, bytes)?);
        let mut data = self.devices[sender].memory[source].to_vec();
        let mut speed = STAGED_GB_PER_S;
        if self.devices[sender].peers.contains(&receiver) {
            let spec = &self.scenario.gpus[sender];
            speed = spec.peer_gb_per_s[receiver].unwrap_or(speed);
            data[bytes / 16] ^= u64::from(spec.corrupts_copies_to.contains(&receiver));
            self.fail_later(Stage::PeerCopy, sender);
        }
        self.devices[receiver].memory[target].copy_from_slice(&data);
        self.settle(receiver);
        self.spend(queue, data.len(), speed);
        Ok(())
    }
}
