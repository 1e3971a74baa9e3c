//! A simulated `libnvidia-ml.so.1`. It is for tests only and is never packaged.
//!
//! Each `nvmlInit_v2` reads a [`Scenario`] from a file beside the library, so every
//! [`Simulator`] is a machine of its own.
//!
//! ```
//! use nvml_sim::{Board, Call, LinkState, code};
//!
//! let mut scenario = Board::H100.scenario("n1");
//! scenario.gpus[2].links[5].state = LinkState::Down;
//! scenario.inject(Call::RemappedRows.fails(code::GPU_IS_LOST).on_gpu(3));
//! ```

mod board;
mod call;
pub mod code;
#[allow(unsafe_code, non_snake_case)]
mod exports;
mod readings;
mod scenario;
mod simulator;

pub use board::Board;
pub use call::{Call, Effect, Fault};
pub use scenario::{
    Fabric, Gpu, Link, LinkErrors, LinkState, Memory, MigInstance, PciAddress, Pcie, Peer,
    Platform, Process, Remaps, RetiredPages, Scenario,
};
pub use simulator::Simulator;
