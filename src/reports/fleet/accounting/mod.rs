//! The tables that `sacct -P` and `sacctmgr -P show event` print, as people save them.

mod dates;
mod drains;
mod jobs;
mod table;

pub use dates::Dates;
pub use drains::{DRAIN_COLUMNS, DrainEvent};
pub use jobs::{JOB_COLUMNS, Job, Jobs};
pub use table::{BadRow, Cells, Column, TableReader};
