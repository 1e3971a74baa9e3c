//! The SPANK plugin: `optional /path/spank_gpuvet.so [config=FILE] [gpuvet=PROGRAM]`.
//!
//! This code runs inside srun, sbatch, salloc and slurmstepd, where a crash or a hang takes the
//! job with it. So it judges nothing itself. It starts `gpuvet step` under a deadline as a step
//! begins and ends, and passes on what that program says.
//!
//! Only [`slurm`] calls into Slurm. Programs and tests link without Slurm because nothing in them
//! reaches that module, so the linker drops it.

#![allow(unsafe_code)]

mod helper;
mod hooks;
mod identity;
mod last_line;
mod lines;
mod options;
mod session;
mod settings;
mod slurm;
mod spawn;
mod step;

use std::panic::{self, UnwindSafe};

pub use settings::Settings;

/// Runs the body of an entry point. A panic that reached Slurm would abort its process.
fn guard<T>(body: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    panic::catch_unwind(body).ok()
}
