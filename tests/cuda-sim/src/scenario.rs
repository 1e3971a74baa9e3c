//! The GPUs of one simulated machine, and what is wrong with them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scenario {
    /// In NVML's order. CUDA's own is the reverse.
    pub gpus: Vec<Gpu>,
    pub faults: Vec<Fault>,
    /// Whether the library that compiles PTX is installed.
    pub has_jit: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    pub uuid: String,
    pub memory_bytes: usize,
    /// By other processes.
    pub used_bytes: usize,
    /// The most that one allocation can have, however much is free.
    pub largest_block: usize,
    /// Their ids have gaps: they are 0, 2, 4 and so on.
    pub multiprocessors: u32,
    pub is_prohibited: bool,
    pub has_multicast: bool,
    pub host_gb_per_s: f64,
    /// To each GPU. `None` means no peer access.
    pub peer_gb_per_s: Vec<Option<f64>>,
    pub stuck_bit: Option<StuckBit>,
    /// The id of one that gets its arithmetic wrong.
    pub wrong_multiprocessor: Option<u32>,
    /// The GPUs that its copies reach with a bit changed.
    pub corrupts_copies_to: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StuckBit {
    /// The byte whose lowest bit it is. Allocations start from byte 0.
    pub byte: usize,
    pub value: bool,
}

/// Errors in a copy or a launch come late, when the work is waited for, and then stay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Init,
    Context,
    Allocate,
    HostCopy,
    /// On the sender.
    PeerCopy,
    Launch,
    Bind,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Effect {
    Error(u32),
    Hang,
    Crash,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub stage: Stage,
    pub effect: Effect,
    /// `None` for every GPU.
    pub gpu: Option<usize>,
    /// Only the first process that gets so far meets it.
    pub is_once: bool,
}

impl Scenario {
    /// Healthy GPUs with the speeds of an H100 board, and little enough memory to be quick.
    pub fn healthy(uuids: &[&str]) -> Self {
        let gpu = |uuid: &&str| Gpu {
            uuid: (*uuid).to_owned(),
            memory_bytes: 4 << 20,
            used_bytes: 0,
            largest_block: usize::MAX,
            multiprocessors: 4,
            is_prohibited: false,
            has_multicast: true,
            host_gb_per_s: 55.0,
            peer_gb_per_s: vec![Some(370.0); uuids.len()],
            stuck_bit: None,
            wrong_multiprocessor: None,
            corrupts_copies_to: Vec::new(),
        };
        Self {
            gpus: uuids.iter().map(gpu).collect(),
            faults: Vec::new(),
            has_jit: true,
        }
    }
}

impl Stage {
    pub fn suffers(self, effect: Effect) -> Fault {
        Fault {
            stage: self,
            effect,
            gpu: None,
            is_once: false,
        }
    }

    pub fn fails(self, code: u32) -> Fault {
        self.suffers(Effect::Error(code))
    }
}

impl Fault {
    #[must_use]
    pub fn on_gpu(self, gpu: usize) -> Self {
        let gpu = Some(gpu);
        Self { gpu, ..self }
    }

    #[must_use]
    pub fn once(self) -> Self {
        let is_once = true;
        Self { is_once, ..self }
    }
}
