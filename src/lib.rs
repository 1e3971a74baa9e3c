//! gpuvet keeps Slurm jobs off bad NVIDIA GPUs, and tells users when a GPU killed their job.
//!
//! This library is the body of gpuvet's programs and, as a shared object, its SPANK plugin.
//! It is not a Rust API: what is exported serves the entry points in `src/bin`.

mod checks;
mod cli;
mod hooks;
mod host;
mod model;
mod policy;
mod reports;
mod slurm;
mod spank;
#[cfg(test)]
mod testing;

use std::process::ExitCode;

#[doc(hidden)]
pub use hooks::Hook;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use reports::fleet::fuzzing;

#[doc(hidden)]
pub fn run_cli() -> ExitCode {
    host::nvml::serve_if_asked();
    host::cuda::serve_if_asked();
    cli::main()
}

#[doc(hidden)]
pub fn run_step() -> ExitCode {
    hooks::step::main()
}

#[doc(hidden)]
pub fn run_hook(hook: Hook) -> ExitCode {
    host::nvml::serve_if_asked();
    host::cuda::serve_if_asked();
    hook.main()
}
