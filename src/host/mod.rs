//! This machine: NVML, CUDA, the kernel log, `/proc` and `/sys`, the files on disk, and child processes.
//!
//! Nothing here waits without a limit, but for the watcher's sleep in `changes`.

pub mod changes;
mod config_file;
pub mod cuda;
mod deadline;
mod fabric_manager;
pub mod gpu_holders;
pub mod gpu_processes;
pub mod hardware;
mod journal;
mod kmsg;
mod lock;
pub mod network;
pub mod nvml;
mod options;
mod pci_tree;
pub mod process;
mod procfs;
pub mod ring;
pub mod site_check;
pub mod store;
pub mod sysfs;
mod trust;

pub use deadline::{Deadline, boot_clock};
pub use kmsg::KmsgReader;
pub use lock::{Lock, open_private};
pub use options::{NodeOptions, short_host_name};
