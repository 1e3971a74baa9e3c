//! Whether a node is really protected, and the line that would fix it.
//!
//! Each topic has a file, whose `judge` is a pure function of facts that `gpuvet doctor` gathers.

pub mod accounting;
pub mod configuration;
pub mod controller;
pub mod driver;
pub mod gres;
pub mod hooks;
pub mod host_root;
mod installation;
pub mod kernel_log;
pub mod mode;
pub mod overrides;
pub mod plugin;
pub mod power_saving;
pub mod prolog_flags;
pub mod site_commands;
pub mod slurm_conf;
pub mod state_dir;
mod test;
pub mod test_job;
pub mod watcher;

pub use installation::Installation;
pub use test::{Status, Test, Topic};
