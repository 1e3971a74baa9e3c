//! What the views show, worked out from snapshots. Pure: `cli::views` reads and prints.

pub mod explain;
pub mod fabric;
pub mod links;
mod survey;
pub mod ticket;
pub mod topo;

pub use survey::{NodeReport, Note, Severity};
