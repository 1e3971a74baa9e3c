//! Reads the node: NVML, the kernel log, `/proc` and `/sys`. Every path is below `paths.host-root`.

pub mod host;
mod journal;
mod kmsg;
pub mod nvml;
pub mod ring;

pub use kmsg::KmsgReader;
