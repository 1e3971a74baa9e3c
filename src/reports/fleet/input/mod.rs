//! Reads the files that the user named. All else in `fleet` is pure.

pub mod files;
mod logs;
mod machines;
mod tables;

pub use logs::Logs;
pub use tables::Accounting;
