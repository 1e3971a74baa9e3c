//! What the views show, worked out from snapshots. `show` puts it into words and tables.

pub mod explain;
pub mod fabric;
pub mod links;
pub mod show;
mod survey;
pub mod ticket;
pub mod topo;

pub use survey::{NodeReport, Note, Severity};
