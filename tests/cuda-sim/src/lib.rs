//! A simulated `libcuda.so.1`. It is for tests only and is never packaged.
//!
//! Each `cuInit` reads a [`Scenario`] from a file beside the library. Device memory is the host's, kernels
//! are gpuvet's own C source compiled for the host, and the clock moves only by bytes over bandwidth.

#[allow(unsafe_code, non_snake_case)]
mod exports;
#[allow(unsafe_code)]
mod kernels;
mod machine;
mod scenario;

pub use scenario::{Effect, Fault, Gpu, Scenario, Stage, StuckBit};

/// The name under which cargo builds the library.
pub const BUILT_NAME: &str = "libcuda_sim.so";
/// Beside the library.
pub const SCENARIO_FILE: &str = "cuda-scenario.json";
/// Beside the library. If it exists, each `cuInit` adds a line with the GPUs that it can see, such as `2 5`.
pub const INITS_FILE: &str = "cuda-inits";
