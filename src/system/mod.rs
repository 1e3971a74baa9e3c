//! Deadlines, locks and child processes. Nothing in gpuvet waits without a limit.

mod deadline;
mod lock;
pub mod process;

pub use deadline::{Deadline, boot_clock};
pub use lock::{Lock, open_private};
