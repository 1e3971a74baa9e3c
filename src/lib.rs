//! gpuvet keeps Slurm jobs off bad NVIDIA GPUs, and tells users when a GPU killed their job.
//!
//! This library is the body of gpuvet's four programs and, as a shared object, its SPANK plugin.
//! It is not a Rust API: what is exported serves the entry points in `src/bin`.

// No module imports from a group below its own. See docs/architecture.md.

mod config;
mod model;

mod xid;

mod checks;

mod attribution;
mod fleet;
mod plan;
mod views;

mod system;

mod probe;
mod slurm;
mod state;

mod act;

mod spank;

mod hooks;

mod cli;

#[cfg(test)]
mod testing;

use std::process::ExitCode;

#[doc(hidden)]
pub use hooks::Hook;

#[doc(hidden)]
pub fn run_cli() -> ExitCode {
    probe::nvml::serve_if_asked();
    cli::main()
}

#[doc(hidden)]
pub fn run_hook(hook: Hook) -> ExitCode {
    probe::nvml::serve_if_asked();
    hook.main()
}
