//! gpuvet keeps Slurm jobs off bad NVIDIA GPUs, and tells users when a GPU killed their job.

mod cli;
mod config;
mod model;
mod xid;

#[cfg(test)]
mod testing;

pub use cli::main as cli_main;
