//! Commands that read saved logs and accounting rather than this node.

mod cluster;
pub mod report;
pub mod scan;
mod scope;
pub mod spares;
